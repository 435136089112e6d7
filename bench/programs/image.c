// Vectors: image filters, which clang vectorises or which use its intrinsics.

#include "common.h"
#include <wasm_simd128.h>

enum { WIDTH = 256, HEIGHT = 128, PIXELS = WIDTH * HEIGHT, FRAMES = 16 };

static uint8_t colour[4 * PIXELS], grey[PIXELS], smooth[PIXELS], edges[PIXELS], previous[PIXELS];
static float exposure[PIXELS];

static void to_grey(void) {
    v128_t weights = wasm_i16x8_make(77, 150, 29, 0, 77, 150, 29, 0);
    for (int i = 0; i < PIXELS; i += 4) {
        v128_t four = wasm_v128_load(colour + 4 * i);
        v128_t low = wasm_i32x4_dot_i16x8(wasm_u16x8_extend_low_u8x16(four), weights);
        v128_t high = wasm_i32x4_dot_i16x8(wasm_u16x8_extend_high_u8x16(four), weights);
        v128_t sums = wasm_i32x4_add(wasm_i32x4_shuffle(low, high, 0, 2, 4, 6), wasm_i32x4_shuffle(low, high, 1, 3, 5, 7));
        v128_t halves = wasm_i16x8_narrow_i32x4(wasm_u32x4_shr(sums, 8), sums);
        wasm_v128_store32_lane(grey + i, wasm_u8x16_narrow_i16x8(halves, halves), 0);
    }
}

static void blur(void) {
    for (int i = WIDTH; i < PIXELS - WIDTH; i++)
        smooth[i] = (grey[i - WIDTH] + grey[i - 1] + 4 * grey[i] + grey[i + 1] + grey[i + WIDTH] + 4) >> 3;
}

static void find_edges(void) {
    for (int i = WIDTH; i < PIXELS - WIDTH; i++) {
        int slope = 3 * (abs(smooth[i + 1] - smooth[i - 1]) + abs(smooth[i + WIDTH] - smooth[i - WIDTH]));
        edges[i] = slope > 255 ? 255 : slope;
    }
}

static void expose(float gain) {
    for (int i = 0; i < PIXELS; i++) {
        float light = exposure[i] * 0.5f + edges[i] * gain;
        exposure[i] = light < 200 ? light : 200;
    }
}

// Counts the pixels that changed much, and blends the frame into the previous one.
static uint32_t motion(void) {
    uint32_t changed = 0;
    for (int i = 0; i < PIXELS; i += 16) {
        v128_t now = wasm_v128_load(edges + i), before = wasm_v128_load(previous + i);
        v128_t gap = wasm_v128_or(wasm_u8x16_sub_sat(now, before), wasm_u8x16_sub_sat(before, now));
        v128_t large = wasm_u8x16_gt(gap, wasm_u8x16_splat(100));
        if (wasm_v128_any_true(large))
            changed += __builtin_popcount(wasm_i8x16_bitmask(large));
        wasm_v128_store(previous + i, wasm_u8x16_avgr(now, before));
    }
    return changed;
}

static void fade(int frame) {
    for (int i = 0; i < 4 * PIXELS; i++)
        colour[i] = (colour[i] * (uint16_t)(200 + frame) >> 8) + frame;
}

int main(void) {
    for (int i = 0; i < PIXELS; i++)
        memcpy(colour + 4 * i, &(uint32_t){next_random()}, 4);
    for (int frame = 0; frame < FRAMES; frame++) {
        to_grey();
        blur();
        find_edges();
        expose(0.25f + frame / 32.0f);
        record(motion());
        fade(frame);
    }
    int32_t total = 0;
    for (int i = 0; i < PIXELS; i++)
        total += (int32_t)exposure[i];
    record(total);
    return report();
}
