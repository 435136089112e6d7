// Signal processing: a fixed-point filter, a Fourier transform, and the peaks printed as text.

#include "common.h"
#include <math.h>

enum { BITS = 10, SIZE = 1 << BITS, TAPS = 24, FRAMES = 40 };

static int16_t samples[SIZE + TAPS], taps[TAPS];
static float real[SIZE], imaginary[SIZE], cosines[SIZE / 2], sines[SIZE / 2];

static void filter(void) {
    for (int i = 0; i < SIZE; i++) {
        int32_t sum = 0;
        for (int tap = 0; tap < TAPS; tap++)
            sum += samples[i + tap] * taps[tap];
        int reversed = __builtin_bitreverse32(i) >> (32 - BITS);
        real[reversed] = sum >> 12, imaginary[reversed] = 0;
    }
}

static void transform(void) {
    for (int half = 1, stride = SIZE / 2; half < SIZE; half *= 2, stride /= 2) {
        for (int start = 0; start < SIZE; start += 2 * half) {
            for (int k = 0; k < half; k++) {
                int i = start + k, j = i + half;
                float c = cosines[k * stride], s = sines[k * stride];
                float re = real[j] * c + imaginary[j] * s, im = imaginary[j] * c - real[j] * s;
                real[j] = real[i] - re, imaginary[j] = imaginary[i] - im;
                real[i] += re, imaginary[i] += im;
            }
        }
    }
}

static void record_peaks(void) {
    for (int band = 0; band < SIZE / 2; band += 64) {
        float peak = 1;
        for (int i = band; i < band + 64; i++)
            peak = fmaxf(peak, real[i] * real[i] + imaginary[i] * imaginary[i]);
        char line[40];
        for (int length = snprintf(line, sizeof line, "%d: %u dB", band, (unsigned)(10 * log10f(peak))); length--;)
            record(line[length]);
    }
}

int main(void) {
    for (int i = 0; i < SIZE / 2; i++)
        cosines[i] = cosf(2 * M_PI * i / SIZE), sines[i] = sinf(2 * M_PI * i / SIZE);
    for (int tap = 0; tap < TAPS; tap++)
        taps[tap] = 400 * sines[tap * SIZE / 2 / TAPS];
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int i = 0; i < SIZE + TAPS; i++)
            samples[i] = (i * (frame + 3) % 200 - 100) * 80 + next_random() % 2000;
        filter();
        transform();
        record_peaks();
    }
    return report();
}
