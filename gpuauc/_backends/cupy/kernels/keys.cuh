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
