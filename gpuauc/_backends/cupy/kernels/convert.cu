// Any dtype to float64, and decimal rounding.
#include "keys.cuh"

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
