/* Checks what `busy` does to the registers of canaries.S, and to its own 90 values. */
#include <stdio.h>
#include <string.h>

enum { WORDS = 62, VALUES = 90 };

_Alignas(16) unsigned long before[WORDS], after[WORDS], values[2 * VALUES][2];

void call_busy(void *values, void *before, void *after);

int main(void) {
    for (int i = 0; i < WORDS; i++) before[i] = 0x3123456789abcdef + 0x0101010101010101 * i;
    for (int i = 0; i < 2 * VALUES; i++) values[i / 2][i % 2] = 0x2000000100000001 + 0x0001000300050007 * i;
    call_busy(values, before, after);

    int registers = 0, changed = 0;
    for (int i = 0; i < WORDS; i++) registers += before[i] != after[i];
    for (int i = 0; i < VALUES; i++) changed += memcmp(values[i], values[VALUES + i], i % 3 == 2 ? 16 : 8) != 0;
    printf("%d registers and %d values differ", registers, changed);
    return 0;
}
