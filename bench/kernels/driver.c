// Calls a kernel on three buffers, and prints a checksum of them and of its results.
// All of this is in `main`, whose instructions are not counted.

#include <inttypes.h>
#include <stdio.h>

enum { WORDS = 16384, CALLS = 200 };

uint64_t entry(uint32_t *a, uint32_t *b, uint32_t *c, uint64_t words);

static _Alignas(128) uint32_t a[WORDS], b[WORDS], c[WORDS];

int main(void) {
    uint64_t state = 1, sum = 0;
    for (int i = 0; i < WORDS; i++) {
        state = state * 6364136223846793005u + 1;
        // Floats from 1 to 2 in `a` and `b`, and one long line of letters in `c`.
        a[i] = 0x3f800000 | state >> 41;
        b[i] = 0x3f800000 | (state >> 18 & 0x7fffff);
        c[i] = 0x61616161 + (state >> 32 & 0x0f0f0f0f);
    }
    c[WORDS - 3] = '\n';
    for (int i = 0; i < CALLS; i++)
        sum = sum * 31 + entry(a, b, c, WORDS);
    for (int i = 0; i < WORDS; i++)
        sum = ((sum * 31 + a[i]) * 31 + b[i]) * 31 + c[i];
    printf("checksum %016" PRIx64 "\n", sum);
}
