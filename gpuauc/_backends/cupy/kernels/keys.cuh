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

template <class Bits>
constexpr KeyOf<Bits> TOP = KeyOf<Bits>(1) << (8 * sizeof(Bits) - 1);

struct Format {
    u64 flip;      // The top bit for signed integers; otherwise 0.
    u64 infinity;  // The bits of +inf; 0 for integers.
};

template <class Bits>
__device__ KeyOf<Bits> magnitude(Bits bits) {
    return bits & (TOP<Bits> - 1);
}

template <class Bits>
__device__ bool is_nan(Bits bits, Format format) {
    const auto infinity = KeyOf<Bits>(format.infinity);
    return infinity != 0 && magnitude(bits) > infinity;
}

template <class Bits>
__device__ KeyOf<Bits> key_of(Bits bits, Format format) {
    if (format.infinity == 0) return bits ^ KeyOf<Bits>(format.flip);
    return bits & TOP<Bits> ? TOP<Bits> - magnitude(bits) : TOP<Bits> + magnitude(bits);
}

template <class Bits>
__device__ Bits bits_of(Bits key, Format format) {
    if (format.infinity == 0) return Bits(key ^ format.flip);
    return Bits(key & TOP<Bits> ? magnitude(key) : (TOP<Bits> - key) | TOP<Bits>);
}
