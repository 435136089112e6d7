// Long arithmetic: pi by Machin's formula, its square, and both in decimal.

#include "common.h"

// A fixed-point number. The first limb is its whole part.
enum { LIMBS = 300 };
typedef uint32_t number[LIMBS];

// Returns whether the quotient is other than zero.
static int divide(number quotient, const number dividend, uint32_t divisor) {
    uint64_t rest = 0;
    uint32_t any = 0;
    for (int i = 0; i < LIMBS; i++) {
        rest = rest << 32 | dividend[i];
        any |= quotient[i] = rest / divisor;
        rest %= divisor;
    }
    return any != 0;
}

static void accumulate(number sum, const number term, int sign) {
    int64_t carry = 0;
    for (int i = LIMBS; i--; carry >>= 32)
        sum[i] = carry += sum[i] + sign * (int64_t)term[i];
}

static void add_arctangent(number sum, uint32_t factor, uint32_t inverse, int sign) {
    number power = {factor * inverse}, term;
    for (uint32_t odd = 1; divide(power, power, inverse * inverse); odd += 2, sign = -sign) {
        divide(term, power, odd);
        accumulate(sum, term, sign);
    }
}

static void multiply(number product, const number x, const number y) {
    uint32_t wide[2 * LIMBS] = {0};
    for (int i = LIMBS; i--;) {
        uint64_t carry = 0;
        for (int j = LIMBS; j--; carry >>= 32)
            wide[i + j + 1] = carry += wide[i + j + 1] + (uint64_t)x[i] * y[j];
        wide[i] = carry;
    }
    memcpy(product, wide + 1, sizeof(number));
}

static void record_decimals(number x) {
    for (int group = 0; group < LIMBS; group++) {
        record(x[0]);
        x[0] = 0;
        uint64_t carry = 0;
        for (int i = LIMBS; i--; carry >>= 32)
            x[i] = carry += x[i] * 1000000000ull;
    }
}

int main(void) {
    static number pi, square;
    add_arctangent(pi, 16, 5, 1);
    add_arctangent(pi, 4, 239, -1);
    multiply(square, pi, pi);
    if (pi[0] != 3 || pi[1] != 0x243f6a88 || square[0] != 9)
        return 1;
    record_decimals(pi);
    record_decimals(square);
    return report();
}
