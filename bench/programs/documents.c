// Text and recursion: writes nested JSON, parses it into a tree, and sums what is under some keys.

#include "common.h"

enum { ROUNDS = 30, DEPTH = 5, TEXT_SIZE = 1 << 20 };

static const char *const KEYS[] = {"name", "price", "items", "owner", "count", "tags"};

struct node {
    enum { NUMBER, STRING, ARRAY, OBJECT } kind;
    char *key, *string;
    double number;
    struct node *child, *next;
};

static char text[TEXT_SIZE], *at;

static void write_value(int depth) {
    uint32_t choice = depth == DEPTH ? OBJECT : next_random() % (depth ? 4 : 2);
    if (choice == NUMBER) {
        at += sprintf(at, "%d.%02u", (int)(next_random() % 2000) - 1000, next_random() % 100);
    } else if (choice == STRING) {
        size_t length = next_random() % 40;
        *at++ = '"';
        fill_with_text(at, length);
        at = stpcpy(at + length, next_random() % 4 ? "\"" : "\\n\\\"\"");
    } else {
        *at++ = choice == ARRAY ? '[' : '{';
        for (int left = 3 + next_random() % 4; left--;) {
            if (choice == OBJECT)
                at = stpcpy(stpcpy(stpcpy(at, "\""), KEYS[left]), "\": ");
            write_value(depth - 1);
            at = stpcpy(at, left ? ",\n  " : choice == ARRAY ? "]" : "}");
        }
    }
}

static char peek(void) {
    while (*at == ' ' || *at == '\n' || *at == ',' || *at == ':')
        at++;
    return *at;
}

// Takes the escapes out in place.
static char *parse_string(void) {
    char *start = ++at, *end = start;
    for (; *at != '"'; at++)
        *end++ = *at != '\\' ? *at : *++at == 'n' ? '\n' : *at;
    *end = 0;
    at++;
    return start;
}

static double parse_number(void) {
    double number = 0, scale = *at == '-' ? (at++, -1) : 1;
    for (int is_fraction = 0; *at == '.' || (*at >= '0' && *at <= '9'); at++) {
        if (*at == '.')
            is_fraction = 1;
        else
            number = 10 * number + (*at - '0'), scale *= is_fraction ? 10 : 1;
    }
    return number / scale;
}

static struct node *parse_value(void) {
    struct node *node = calloc(1, sizeof *node);
    switch (peek()) {
    case '"':
        node->kind = STRING, node->string = parse_string();
        break;
    case '[':
    case '{':
        node->kind = *at++ == '[' ? ARRAY : OBJECT;
        for (struct node **link = &node->child; peek() != ']' && *at != '}'; link = &(*link)->next) {
            char *key = node->kind == OBJECT ? parse_string() : NULL;
            *link = parse_value();
            (*link)->key = key;
        }
        at++;
        break;
    default:
        node->number = parse_number();
    }
    return node;
}

static double consume(struct node *node) {
    double total = 0;
    for (struct node *next; node; node = next) {
        if (node->kind == STRING)
            record(strlen(node->string));
        else if (node->key && (!strcmp(node->key, "price") || !strcmp(node->key, "count")))
            total += node->number;
        total += consume(node->child);
        next = node->next;
        free(node);
    }
    return total;
}

int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        at = text;
        write_value(DEPTH);
        at = text;
        record_double(consume(parse_value()));
    }
    return report();
}
