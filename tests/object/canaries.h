/* The C side of canaries.S. */
#include <stdio.h>
#include <string.h>

_Alignas(16) struct {
    unsigned long own[64], before[64], after[64];
    void *target, *link;
} canaries;

/* C compilers want one prototype for each name, so calls go through this. */
void guarded(void), clobber(void);
void *volatile guard = guarded;

/* `function`, with canaries around its next call. */
#define GUARDED(function) (plant(function), (__typeof__(function) *)guard)

__attribute__((noinline)) static void plant(void *target) {
    for (int i = 0; i < 64; i++) canaries.before[i] = canaries.after[i] = 0x3123456789abcdef + 0x0101010101010101 * i;
    canaries.target = target;
}

/* Prints what differs, so a test that passes prints nothing. */
__attribute__((noinline)) static void compare(const char *what, const void *expected, const void *actual, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (((char *)expected)[i] != ((char *)actual)[i]) {
            printf("%s differs at byte %zu\n", what, i);
            return;
        }
}

#define CHECK_CANARIES(what) compare("a canary of " what, canaries.before, canaries.after, sizeof canaries.after)
