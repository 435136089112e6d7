// LZ4 compresses text in its fast and its thorough mode, and decompresses both.

// The angle brackets find the library's file, and not this one.
#include <lz4.c>
#include <lz4hc.c>

#include "common.h"

enum { SIZE = 1 << 18 };

static char text[SIZE], packed[LZ4_COMPRESSBOUND(SIZE)], unpacked[SIZE];

static void check(int packed_size, int size) {
    record(packed_size);
    for (int round = 0; round < 4; round++)
        if (LZ4_decompress_safe(packed, unpacked, packed_size, SIZE) != size)
            exit(1);
    if (memcmp(text, unpacked, size))
        exit(1);
}

int main(void) {
    fill_with_text(text, SIZE);
    for (int speed = 1; speed <= 4; speed++)
        check(LZ4_compress_fast(text, packed, SIZE, sizeof packed, speed), SIZE);
    check(LZ4_compress_HC(text, packed, SIZE / 2, sizeof packed, 6), SIZE / 2);
    return report();
}
