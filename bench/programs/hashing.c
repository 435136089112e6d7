// Hashing: SHA-256, SipHash-2-4 and CRC-32 of text, and a table that counts its words.

#include "common.h"
#include <math.h>

enum { SIZE = 1 << 16, ROUNDS = 4, BUCKETS = 1 << 12 };

static char text[SIZE];
static uint32_t sha_constants[64], sha_start[8], crc_table[256];

static void make_tables(void) {
    for (int found = 0, n = 2; found < 64; n++) {
        int factor = 2;
        while (n % factor)
            factor++;
        if (factor < n)
            continue;
        if (found < 8)
            sha_start[found] = (uint64_t)ldexp(sqrt(n), 32);
        sha_constants[found++] = (uint64_t)ldexp(cbrt(n), 32);
    }
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        crc_table[byte] = crc;
    }
}

#define ROTATE __builtin_rotateright32

static void sha_block(uint32_t state[8], const char *block) {
    uint32_t w[64];
    memcpy(w, block, 64);
    for (int i = 0; i < 16; i++)
        w[i] = __builtin_bswap32(w[i]);
    for (int i = 16; i < 64; i++) {
        uint32_t x = w[i - 15], y = w[i - 2];
        w[i] = w[i - 16] + w[i - 7] + (ROTATE(x, 7) ^ ROTATE(x, 18) ^ x >> 3) + (ROTATE(y, 17) ^ ROTATE(y, 19) ^ y >> 10);
    }
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < 64; i++) {
        uint32_t first = h + (ROTATE(e, 6) ^ ROTATE(e, 11) ^ ROTATE(e, 25)) + ((e & f) ^ (~e & g)) + sha_constants[i] + w[i];
        uint32_t second = (ROTATE(a, 2) ^ ROTATE(a, 13) ^ ROTATE(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    uint32_t sums[8] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++)
        state[i] += sums[i];
}

static inline void sip_rounds(uint64_t v[4], int count) {
    while (count--) {
        v[0] += v[1], v[1] = __builtin_rotateleft64(v[1], 13) ^ v[0], v[0] = __builtin_rotateleft64(v[0], 32);
        v[2] += v[3], v[3] = __builtin_rotateleft64(v[3], 16) ^ v[2];
        v[0] += v[3], v[3] = __builtin_rotateleft64(v[3], 21) ^ v[0];
        v[2] += v[1], v[1] = __builtin_rotateleft64(v[1], 17) ^ v[2], v[2] = __builtin_rotateleft64(v[2], 32);
    }
}

// With a key of zero.
static uint64_t sip_hash(const char *bytes, size_t size) {
    uint64_t v[4] = {0x736f6d6570736575, 0x646f72616e646f6d, 0x6c7967656e657261, 0x7465646279746573};
    for (size_t at = 0; at <= size; at += 8) {
        uint64_t word = (uint64_t)size << 56;
        if (size - at >= 8)
            memcpy(&word, bytes + at, 8);
        else
            for (size_t i = 0; at + i < size; i++)
                word |= (uint64_t)(uint8_t)bytes[at + i] << 8 * i;
        v[3] ^= word, sip_rounds(v, 2), v[0] ^= word;
    }
    v[2] ^= 0xff, sip_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static void count_words(void) {
    static struct { const char *word; uint32_t length, count; } table[BUCKETS];
    for (const char *word = text, *end; (end = memchr(word, ' ', text + SIZE - word)); word = end + 1) {
        uint32_t length = end - word, at = sip_hash(word, length) % BUCKETS;
        while (table[at].word && (table[at].length != length || memcmp(table[at].word, word, length)))
            at = (at + 1) % BUCKETS;
        table[at].word = word, table[at].length = length;
        record(++table[at].count);
    }
}

int main(void) {
    make_tables();
    fill_with_text(text, SIZE);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t state[8], crc = -1;
        text[round] = 'z';
        memcpy(state, sha_start, sizeof state);
        for (int at = 0; at < SIZE; at += 64)
            sha_block(state, text + at);
        for (int at = 0; at < SIZE; at++)
            crc = crc >> 8 ^ crc_table[(uint8_t)(crc ^ text[at])];
        record(state[0] + sip_hash(text, SIZE) + ~crc);
        count_words();
    }
    return report();
}
