// Pointers and branches: shortest paths through a graph of linked lists, by a binary heap, then sorted.

#include "common.h"

enum { TOWNS = 3000, ROADS = 5, SOURCES = 8 };

static struct road { struct road *next; int to; uint32_t length; } *roads[TOWNS];
static struct visit { uint32_t distance; int town; } heap[2 * TOWNS * ROADS];
static uint32_t distances[TOWNS];
static int waiting;

static void connect(int from, int to, uint32_t length) {
    struct road *road = malloc(sizeof *road);
    *road = (struct road){roads[from], to, length};
    roads[from] = road;
}

static void push(struct visit visit) {
    int at = waiting++;
    for (; at > 0 && heap[(at - 1) / 2].distance > visit.distance; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = visit;
}

static struct visit pop(void) {
    struct visit nearest = heap[0], last = heap[--waiting];
    int at = 0;
    for (int child; (child = 2 * at + 1) < waiting; at = child) {
        child += child + 1 < waiting && heap[child + 1].distance < heap[child].distance;
        if (last.distance <= heap[child].distance)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return nearest;
}

static void explore(int source) {
    memset(distances, 0xff, sizeof distances);
    push((struct visit){distances[source] = 0, source});
    while (waiting) {
        struct visit here = pop();
        if (here.distance > distances[here.town])
            continue;
        for (struct road *road = roads[here.town]; road; road = road->next)
            if (here.distance + road->length < distances[road->to])
                push((struct visit){distances[road->to] = here.distance + road->length, road->to});
    }
}

static int ascending(const void *x, const void *y) {
    return (*(uint32_t *)x > *(uint32_t *)y) - (*(uint32_t *)x < *(uint32_t *)y);
}

int main(void) {
    for (int i = 0; i < TOWNS * ROADS; i++) {
        int from = i % TOWNS, to = (from + 1 + next_random() % 90) % TOWNS;
        uint32_t length = 1 + next_random() % 1000;
        connect(from, to, length);
        connect(to, from, length);
    }
    for (int source = 0; source < SOURCES; source++) {
        explore(source * 371);
        if (source % 4 == 0)
            qsort(distances, TOWNS, sizeof *distances, ascending);
        for (int town = 0; town < TOWNS; town += 100)
            record(distances[town]);
    }
    return report();
}
