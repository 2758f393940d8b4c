// The first pass over labelled scores: the steps that `Rows` in records.py lists.
#pragma once
#include "keys.cuh"

constexpr u8 NEGATIVE = 0, POSITIVE = 1, SKIPPED = 2;

struct Label {
    u64 exists;
    u64 key;
};

// Passed by value. Every field is made of 64-bit words, in the order of arguments.py.
struct Rows {
    const void* labels;
    const void* scores;
    const u64* weights;   // Or null.
    const int* segments;  // Or null.
    i64 size, n_segments, label_width;
    Format label_format, score_format, weight_format;
    Label positive, ignored;

    template <class Bits>
    __device__ KeyOf<Bits> key(i64 row) const {
        return key_of(static_cast<const Bits*>(scores)[row], score_format);
    }

    __device__ int segment(i64 row) const {
        if (n_segments == 1) return 0;
        return segments ? segments[row] : int(row % n_segments);
    }
};

// One thread's share. The grid is sized so that a block reads fewer than 2^32 rows.
struct Tally {
    u32 n_pos = 0, n_neg = 0, nan_scores = 0, nan_labels = 0, bad_weights = 0;
    u64 low_label = ~0ull, high_label = 0;

    // Every lane calls this. `counters` are as `Tally.from_counters` says.
    __device__ void add_to(u64* counters) const {
        add(counters + 0, n_pos);
        add(counters + 1, n_neg);
        if (__any_sync(ALL_LANES, (nan_scores | nan_labels | bad_weights) != 0)) {
            add(counters + 2, nan_scores);
            add(counters + 3, nan_labels);
            add(counters + 4, bad_weights);
        }
        raise(counters + 5, ~low_label);
        raise(counters + 6, high_label);
    }

    static __device__ void add(u64* counter, u32 count) {
        count = warp_sum(count);
        if (lane() == 0 && count != 0) atomicAdd(counter, u64(count));
    }

    static __device__ void raise(u64* counter, u64 value) {
        value = warp_max(value);
        if (lane() == 0 && value != 0) atomicMax(counter, value);
    }
};

// One thread's rows of a tile. Item i is the row `first + i * Threads`, so loads coalesce at any
// alignment. Bit i of a mask speaks of item i; a row in neither is skipped or past the end.
template <class Bits>
struct Items {
    KeyOf<Bits> keys[ROW_ITEMS];
    u32 positive, negative;
};

template <int Threads, class Bits, class LabelBits>
__device__ __forceinline__ Items<Bits> read_items_as(const Rows& rows, i64 first, Tally& tally) {
    using LabelKey = KeyOf<LabelBits>;
    const int left = int(lesser<i64>(rows.size - first, Threads * ROW_ITEMS));

    // All loads are issued before any is used.
    Bits scores[ROW_ITEMS];
    LabelBits labels[ROW_ITEMS];
#pragma unroll
    for (int i = 0; i < ROW_ITEMS; ++i) {
        scores[i] = 0;
        labels[i] = 0;
        if (i * Threads < left) {
            scores[i] = (static_cast<const Bits*>(rows.scores) + first)[i * Threads];
            labels[i] = (static_cast<const LabelBits*>(rows.labels) + first)[i * Threads];
        }
    }

    u32 bad_weight = 0, zero_weight = 0;
    if (rows.weights) {
        const u64 infinity = rows.weight_format.infinity;
        for (int i = 0; i < ROW_ITEMS && i * Threads < left; ++i) {
            const u64 key = key_of(rows.weights[first + i * Threads], rows.weight_format);
            bad_weight |= u32(key < TOP<u64> || (infinity && key >= TOP<u64> + infinity)) << i;
            zero_weight |= u32(key == TOP<u64>) << i;
        }
    }

    Items<Bits> items;
    items.positive = items.negative = 0;
    LabelKey low = ~LabelKey(0), high = 0;
#pragma unroll
    for (int i = 0; i < ROW_ITEMS; ++i) {
        items.keys[i] = key_of(scores[i], rows.score_format);
        const LabelKey label = key_of(labels[i], rows.label_format);
        if (i * Threads >= left) continue;
        if (rows.ignored.exists && label == LabelKey(rows.ignored.key)) continue;
        const bool nan_score = is_nan(scores[i], rows.score_format);
        const bool nan_label = is_nan(labels[i], rows.label_format);
        const bool bad = bad_weight >> i & 1;
        if (nan_score || nan_label || bad) {
            tally.nan_scores += nan_score;
            tally.nan_labels += nan_label;
            tally.bad_weights += bad;
        } else if (rows.positive.exists && label == LabelKey(rows.positive.key)) {
            items.positive |= 1u << i;
        } else {
            items.negative |= 1u << i;
            low = lesser(low, label);
            high = greater(high, label);
        }
    }
    tally.n_pos += __popc(items.positive);
    tally.n_neg += __popc(items.negative);
    if (items.negative) {
        tally.low_label = lesser<u64>(tally.low_label, low);
        tally.high_label = greater<u64>(tally.high_label, high);
    }
    items.positive &= ~zero_weight;
    items.negative &= ~zero_weight;
    return items;
}

// The label's width is chosen once a tile, so that one compiled kernel serves every label dtype.
template <int Threads, class Bits>
__device__ __forceinline__ Items<Bits> read_items(const Rows& rows, i64 first, Tally& tally) {
    if (rows.label_width == 8) return read_items_as<Threads, Bits, u8>(rows, first, tally);
    if (rows.label_width == 16) return read_items_as<Threads, Bits, u16>(rows, first, tally);
    if (rows.label_width == 32) return read_items_as<Threads, Bits, u32>(rows, first, tally);
    return read_items_as<Threads, Bits, u64>(rows, first, tally);
}
