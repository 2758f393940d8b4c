// The first pass over labelled scores: the steps that `Rows` in records.py lists.
#pragma once
#include "keys.cuh"

enum Class : u8 { NEGATIVE, POSITIVE, SKIPPED };

struct Label {
    u64 exists, key;

    __device__ bool is(u64 other) const { return exists && key == other; }
};

// Passed by value. Every field is made of 64-bit words, in the order of arguments.py.
struct Rows {
    const void* labels;
    const void* scores;
    const u64* weights;   // Or null.
    const int* segments;  // Or null.
    i64 size, n_segments;
    Format label_format, score_format, weight_format;
    Label positive, ignored;

    template <class Bits>
    __device__ KeyOf<Bits> key(i64 row) const {
        return score_format.key<KeyOf<Bits>>(static_cast<const Bits*>(scores)[row]);
    }

    __device__ int segment(i64 row) const {
        if (n_segments == 1) return 0;
        return segments ? segments[row] : int(row % n_segments);
    }

    // Only the weighted partition is given float32 weights.
    __device__ bool has_narrow_weights() const { return weight_format.top == 1u << 31; }

    // Calls use(labels) with a pointer of the labels' own width, so that one compiled kernel serves
    // every label dtype.
    template <class Use>
    __device__ __forceinline__ void with_labels(Use use) const {
        if (label_format.top == 1u << 7) return use(static_cast<const u8*>(labels));
        if (label_format.top == 1u << 15) return use(static_cast<const u16*>(labels));
        if (label_format.top == 1u << 31) return use(static_cast<const u32*>(labels));
        use(static_cast<const u64*>(labels));
    }
};

// One thread's share. The grid is sized so that a block reads fewer than 2^32 rows.
struct RowCounts {
    u32 n_pos = 0, n_neg = 0, nan_scores = 0, nan_labels = 0, bad_weights = 0;
    u64 low_label = ~0ull, high_label = 0;
    u64 usual_negative = 0;  // The bits of the last label counted in those two, if any has been.

    // Every lane calls this. `counters` are as `RowCounts.from_counters` says.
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

// A tile is ROW_ITEMS rows for each of the block's threads.
__device__ inline int tile_rows() { return threads() * ROW_ITEMS; }

// The whole tiles that one block takes when the grid shares them out in order.
struct Stretch {
    i64 start, stop;

    __device__ explicit Stretch(i64 size) {
        const i64 n_tiles = (size + tile_rows() - 1) / tile_rows();
        start = n_tiles * blockIdx.x / gridDim.x * tile_rows();
        stop = lesser(n_tiles * (blockIdx.x + 1) / gridDim.x * tile_rows(), size);
    }
};

// One thread's rows of a tile. Bit i of a mask speaks of item i; a row in neither is skipped or
// past the end.
template <class Bits>
struct Items {
    // Threads take turns at runs of this many rows, so that a warp's 16-byte loads are adjacent.
    static constexpr int RUN = 16 / sizeof(Bits) < ROW_ITEMS ? 16 / sizeof(Bits) : ROW_ITEMS;

    KeyOf<Bits> keys[ROW_ITEMS];
    u64 weights[ROW_ITEMS];  // Their bits, if there are any.
    u32 positive, negative;

    // Where item i is in its tile.
    static __device__ int offset(int i) { return (i / RUN * threads() + thread()) * RUN + i % RUN; }

    // Reads one column of a tile that has `n_rows`. A view may start at any address.
    template <class T, class Wider>
    static __device__ __forceinline__ void load(const T* tile, int n_rows, Wider* values) {
        if (n_rows == tile_rows() && reinterpret_cast<u64>(tile) % 16 == 0) {
#pragma unroll
            for (int i = 0; i < ROW_ITEMS; i += RUN) load_vector<RUN>(tile + offset(i), values + i);
        } else {
#pragma unroll
            for (int i = 0; i < ROW_ITEMS; ++i) {
                values[i] = offset(i) < n_rows ? tile[offset(i)] : 0;
            }
        }
    }
};

// Bit i says whether label i has the given bits.
template <class LabelBits>
__device__ __forceinline__ u32 matches(const LabelBits (&labels)[ROW_ITEMS], u64 bits) {
    u32 mask = 0;
#pragma unroll
    for (int i = 0; i < ROW_ITEMS; ++i) {
        if (labels[i] == LabelBits(bits)) mask |= 1u << i;
    }
    return mask;
}

// Reads the tile that begins at row `start`. A kernel that is never given weights says so.
//
// Nearly every row is sound, and has the positive label, the ignored one, or the negative one that
// its thread saw last: a comparison with each decides it. Only the other rows take all the steps.
template <class Bits, bool MayHaveWeights = false, bool MayBeNarrow = false>
__device__ __forceinline__ Items<Bits> read_items(const Rows& rows, i64 start,
                                                  RowCounts& row_counts) {
    const int n_rows = int(lesser<i64>(rows.size - start, tile_rows()));

    Items<Bits> items;
    u32 bad_weight = 0, zero_weight = 0, ignored = 0;
    if (MayHaveWeights && rows.weights) {
        const Format format = rows.weight_format;
        if (MayBeNarrow && rows.has_narrow_weights()) {
            items.load(reinterpret_cast<const u32*>(rows.weights) + start, n_rows, items.weights);
        } else {
            items.load(rows.weights + start, n_rows, items.weights);
        }
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            const u64 key = format.key(items.weights[i]);
            const bool finite = !format.infinity || key < format.top + format.infinity;
            bad_weight |= u32(key < format.top || !finite) << i;
            zero_weight |= u32(key == format.top) << i;
        }
    }

    // The scores are not used until the labels' loads are issued too.
    items.load(static_cast<const Bits*>(rows.scores) + start, n_rows, items.keys);
    rows.with_labels([&](const auto* column) {
        decltype(*column + 0u) labels[ROW_ITEMS];  // Of 32 bits at least.
        items.load(column + start, n_rows, labels);
        items.positive = matches(labels, rows.label_format.bits(rows.positive.key));
        items.negative = matches(labels, row_counts.usual_negative);
        if (sizeof(Bits) < 8 && rows.ignored.exists) {  // Wider keys leave no register for it.
            ignored = matches(labels, rows.label_format.bits(rows.ignored.key));
        }
    });
    if (!rows.positive.exists || rows.ignored.is(rows.positive.key)) items.positive = 0;
    if (row_counts.low_label > row_counts.high_label) items.negative = 0;

    u32 present = 0, nan_score = 0;
#pragma unroll
    for (int i = 0; i < ROW_ITEMS; ++i) {
        if (items.offset(i) < n_rows) present |= 1u << i;
        if (rows.score_format.is_nan(items.keys[i])) nan_score |= 1u << i;
        items.keys[i] = rows.score_format.key(items.keys[i]);
    }

    const u32 sound = present & ~(nan_score | bad_weight);
    items.positive &= sound;
    items.negative &= sound;
    for (u32 rest = present & ~(items.positive | items.negative | ignored); rest;
         rest &= rest - 1) {
        const int i = __ffs(int(rest)) - 1;
        u64 bits = 0;
        rows.with_labels([&](const auto* column) { bits = column[start + items.offset(i)]; });
        const u64 key = rows.label_format.key(bits);
        if (rows.ignored.is(key)) continue;
        const bool nan_label = rows.label_format.is_nan(bits);
        row_counts.nan_labels += nan_label;
        row_counts.nan_scores += nan_score >> i & 1;
        row_counts.bad_weights += bad_weight >> i & 1;
        if (nan_label || !(sound >> i & 1)) continue;
        if (rows.positive.is(key)) {
            items.positive |= 1u << i;
        } else {
            items.negative |= 1u << i;
            row_counts.low_label = lesser(row_counts.low_label, key);
            row_counts.high_label = greater(row_counts.high_label, key);
            row_counts.usual_negative = bits;
        }
    }
    row_counts.n_pos += __popc(items.positive);
    row_counts.n_neg += __popc(items.negative);
    items.positive &= ~zero_weight;
    items.negative &= ~zero_weight;
    return items;
}
