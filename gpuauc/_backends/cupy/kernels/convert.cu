// Any dtype to float64, and decimal rounding.
#include "keys.cuh"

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

// `power` is 10^|decimals|, or 0 for no rounding.
template <class Bits>
__global__ void to_float64(const Bits* values, i64 size, Format format, i64 decimals, double power,
                           double* out) {
    for (i64 i = first_item(); i < size; i += item_stride()) {
        const double value = value_of(values[i], format);
        if (power == 0) {
            out[i] = value;
        } else {
            out[i] = decimals < 0 ? rint(value / power) * power : rint(value * power) / power;
        }
    }
}
