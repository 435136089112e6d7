// What all programs share: repeatable numbers and text, and the checksum that they print.

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t checksum;

static inline void record(uint64_t value) { checksum = (checksum << 7 | checksum >> 57) * 31 + value; }

static inline void record_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    record(bits);
}

static inline int report(void) { return printf("checksum %016llx\n", (unsigned long long)checksum) < 0; }

static inline uint32_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1;
    return state >> 33;
}

// Words of a skewed vocabulary, which compress about as prose does.
static inline void fill_with_text(char *text, size_t size) {
    for (size_t at = 0; at < size;) {
        uint32_t word = (next_random() % 64) * (next_random() % 64) + 30;
        for (word *= word; word > 0 && at < size; word /= 26)
            text[at++] = 'a' + word % 26;
        if (at < size)
            text[at++] = ' ';
    }
}
