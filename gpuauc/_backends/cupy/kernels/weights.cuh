// Weights as whole numbers, whose sums are the same in any order.
//
// A weight is multiplied by a power of two that brings the total near 2^62, and then rounded up or
// down, with the odds that leave it unbiased. A hash of the row decides, so every run rounds alike,
// and a whole weight stays exact. A sum of n weights is then off by about sqrt(n) in 2^62.
#pragma once
#include "rows.cuh"

constexpr int FRACTION_BITS = 52, EXPONENT_BIAS = 1023, MAX_EXPONENT = 2046;

// The power of two with this exponent field.
__device__ inline double power_of_two(i64 field) {
    return __longlong_as_double(lesser<i64>(greater<i64>(field, 1), MAX_EXPONENT) << FRACTION_BITS);
}

__device__ inline double weight_of(const Rows& rows, u64 bits) {
    constexpr Format FLOAT32 = {1u << 31, 1u << 31, 0xffu << 23};
    return rows.has_narrow_weights() ? value_of(bits, FLOAT32) : __longlong_as_double(i64(bits));
}

struct WholeWeight {
    u64 value;
    bool is_rounded;
};

// A weight too large for 64 bits becomes the largest number, which `Progress::high_weight` shows.
__device__ inline WholeWeight whole_weight(double weight, double scale, i64 row) {
    constexpr double TWO_TO_THE_32 = 4294967296.0;
    const double scaled = weight * scale;
    if (scaled >= TWO_TO_THE_32 * TWO_TO_THE_32) return {~0ull, true};
    const u64 whole = u64(scaled);
    const double rest = (scaled - double(whole)) * TWO_TO_THE_32;
    return {whole + (rest > double(scrambled(u32(row)))), rest != 0 || whole == 0};
}
