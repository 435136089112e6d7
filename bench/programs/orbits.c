// Floating point: bodies move under gravity, and the C library turns their places into angles.

#include "common.h"
#include <math.h>

enum { BODIES = 24, STEPS = 600 };

typedef struct { double x, y, z; } Vector;

static struct { Vector place, velocity; double mass; } bodies[BODIES];

static double uniform(void) { return next_random() / 1073741824.0 - 1; }

static void add_scaled(Vector *sum, Vector v, double scale) {
    sum->x += v.x * scale;
    sum->y += v.y * scale;
    sum->z += v.z * scale;
}

static void step(double time) {
    for (int i = 0; i < BODIES; i++) {
        for (int j = 0; j < i; j++) {
            Vector gap = bodies[j].place;
            add_scaled(&gap, bodies[i].place, -1);
            double square = gap.x * gap.x + gap.y * gap.y + gap.z * gap.z + 0.01;
            double pull = time / (square * sqrt(square));
            add_scaled(&bodies[i].velocity, gap, pull * bodies[j].mass);
            add_scaled(&bodies[j].velocity, gap, -pull * bodies[i].mass);
        }
    }
    for (int i = 0; i < BODIES; i++)
        add_scaled(&bodies[i].place, bodies[i].velocity, time);
}

int main(void) {
    for (int i = 0; i < BODIES; i++) {
        bodies[i].place = (Vector){cos(i) * (2 + uniform()), sin(i) * (2 + uniform()), uniform()};
        bodies[i].velocity = (Vector){-sin(i), cos(i), 0};
        bodies[i].mass = exp(uniform()) / 8;
    }
    for (int n = 0; n < STEPS; n++) {
        step(0.01);
        for (int i = 0; i < BODIES; i++) {
            Vector p = bodies[i].place;
            record_double(atan2(p.y, p.x) + log(1 + fabs(p.z)) * sin(p.x));
        }
    }
    return report();
}
