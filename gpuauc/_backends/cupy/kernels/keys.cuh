// Values as unsigned keys, as gpuauc/_inputs/dtypes.py defines them.
//
// CuPy compiles with -ftz=true, under which float32 subnormals compare equal to zero. So every
// value is read as `Bits`, the unsigned integer of its width, and never as a float.
#pragma once
#include "common.cuh"

template <class Bits>
struct Widened {
    using type = u32;
};
template <>
struct Widened<u64> {
    using type = u64;
};

// Keys of 8 and 16 bits are held in 32.
template <class Bits>
using KeyOf = typename Widened<Bits>::type;

struct Format {
    u64 top;       // The highest bit of the dtype's width.
    u64 flip;      // `top` for signed integers and floats; otherwise 0.
    u64 infinity;  // The bits of +inf; 0 for integers.

    // `Key` may be wider than the dtype. Neither of these two branches.
    template <class Key>
    __device__ bool is_nan(Key bits) const {
        const Key magnitude = bits & Key(top - 1), highest = Key(infinity ? infinity : top);
        return magnitude > highest;
    }

    template <class Key>
    __device__ Key key(Key bits) const {
        // For a negative float, top - magnitude is 2 * top - bits.
        const Key float_sign = Key(infinity ? top : 0);
        return bits & float_sign ? Key(2 * top) - bits : bits ^ Key(flip);
    }

    template <class Key>
    __device__ Key bits(Key key) const {
        return infinity && key < top ? Key(2 * top) - key : key ^ Key(flip);
    }
};

__device__ inline double value_of(u64 bits, Format format) {
    if (format.infinity == 0) {
        // Flipping the sign bit and subtracting it again extends it to 64 bits.
        return format.flip ? double(i64((bits ^ format.flip) - format.flip)) : double(bits);
    }
    // The exponent and fraction are moved into a double's, and the bias is mended by one exact
    // multiplication. Subnormals come out right, as -ftz=true does not touch doubles.
    const int fraction_bits = __ffsll(i64(format.infinity)) - 1;
    const u64 bias = format.infinity >> fraction_bits >> 1;
    const u64 magnitude = bits & (format.top - 1);
    u64 moved = magnitude << (52 - fraction_bits);
    if (magnitude >= format.infinity) moved |= 0x7ffull << 52;
    const double scale = __longlong_as_double(i64((2046 - bias) << 52));
    const double value = __longlong_as_double(i64(moved)) * scale;
    return bits & format.top ? -value : value;
}
