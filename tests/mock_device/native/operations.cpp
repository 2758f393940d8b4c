// The PTX operations that take more than a C expression.

#include <cmath>
#include <cstring>

#include "device.h"

namespace {

template <class To, class From> To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

u64 low_bits(u32 count) { return count >= 64 ? ~0ul : (1ul << count) - 1; }

}  // namespace

int source_lane(ShuffleMode mode, u32 operand, u32 limits) {
    const int lane = running->lane, step = operand & 31, group = limits >> 8 & 31;
    const int first = lane & group, edge = first | (limits & 31 & ~group);
    if (mode == UP) return lane - step >= edge ? lane - step : -1;
    const int from = mode == DOWN ? lane + step : mode == BUTTERFLY ? lane ^ step : first | (step & ~group);
    return from <= edge ? from : -1;
}

u32 shuffle(u32 mask, u32 value, int from) {
    const Exchange *met = exchange(mask, value);
    if (from < 0) return value;
    return met->lanes >> from & 1 ? met->values[from] : 0xa5a5a5a5;  // Undefined on a GPU.
}

u32 lanes_with(u32 mask, u64 value, u64 sought) {
    const Exchange *met = exchange(mask, value);
    u32 lanes = 0;
    for (u32 lane = 0; lane < 32; ++lane) lanes |= u32(met->values[lane] == sought) << lane;
    return lanes & met->lanes;
}

f32 flushed(f32 value) {
    return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.f, value) : value;
}

// These two pass over a NaN, and take -0 to be less than +0.
f64 float_min(f64 a, f64 b) { return b != b || a < b || (a == b && std::signbit(a)) ? a : b; }
f64 float_max(f64 a, f64 b) { return b != b || a > b || (a == b && std::signbit(b)) ? a : b; }

f32 from_bf16(u16 bits) { return same_bits<f32>(u32(bits) << 16); }

u16 to_bf16(f32 value) {
    if (value != value) return 0x7fff;
    const u32 bits = same_bits<u32>(value), kept = bits >> 16, dropped = bits & 0xffff;
    return kept + (dropped > 0x8000 || (dropped == 0x8000 && kept % 2));
}

// Rounding this result again, to fewer bits, is the same as rounding the value once.
f32 narrowed_to_odd(long double value) {
    const f32 nearest = value;
    if (nearest == value || same_bits<u32>(nearest) % 2) return nearest;
    return std::nextafter(nearest, value > nearest ? INFINITY : -INFINITY);
}

u64 clamped(long double value, long double low, long double high, u64 of_nan) {
    if (value != value) return of_nan;
    value = value < low ? low : value > high ? high : value;
    return value < 0 ? u64(s64(value)) : u64(value);
}

u32 bit_length(u64 value) { return value ? 64 - __builtin_clzl(value) : 0; }

u64 reverse_bits(u64 value, u32 width) {
    u64 reversed = 0;
    for (u32 bit = 0; bit < width; ++bit, value >>= 1) reversed = reversed << 1 | (value & 1);
    return reversed;
}

u64 extract_bits(u64 value, u8 start, u8 length, u32 width, u32 is_signed) {
    if (!length) return 0;
    const u32 end = u32(start + length) < width ? start + length : width;
    const u64 field = start < end ? low_bits(end - start) : 0;
    const bool negative = is_signed && value >> (end - 1) & 1;
    return (field ? value >> start & field : 0) | (negative ? ~field : 0);
}

u64 insert_bits(u64 field, u64 into, u8 start, u8 length) {
    if (start >= 64) return into;
    const u64 place = low_bits(length) << start;
    return (into & ~place) | (field << start & place);
}

u32 permute_bytes(u32 low, u32 high, u32 selectors) {
    u32 result = 0;
    for (u32 shift = 0; shift < 32; shift += 8, selectors >>= 4) {
        const s8 byte = (u64(high) << 32 | low) >> 8 * (selectors & 7);
        result |= u32(u8(selectors & 8 ? byte >> 7 : byte)) << shift;
    }
    return result;
}

u32 apply_truth_table(u32 a, u32 b, u32 c, u8 table) {
    u32 result = 0;
    for (u32 row = 0; row < 8; ++row) {
        if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    }
    return result;
}
