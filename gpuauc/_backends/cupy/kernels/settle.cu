// Adds each bucket (see buckets.cuh) to a metric's sums. A warp compares the rows of a small
// bucket, a block counts each key of a medium one in shared memory, and many blocks count a large
// one.
//
// `counters` are the first pass's. `words` starts at a multiple of 16 bytes, and is padded to one.
#include "buckets.cuh"

constexpr int VECTOR_WORDS = 8;

// Counters in shared memory for a window of a bucket's keys. `Packed` ones keep both classes in one
// u32, the negatives in its `neg_bits` low bits. That doubles the window, but a count may overflow.
template <bool Packed>
struct Window {
    u32* cells;
    int neg_bits, first_key, n_keys;

    __device__ Window(u32* cells, int n_cells, int first_key, int neg_bits = 0)
        : cells(cells), neg_bits(neg_bits), first_key(first_key),
          n_keys(lesser(Packed ? n_cells : n_cells / 2, BUCKET_KEYS - first_key)) {}

    // The block counts words[start:stop], with a barrier before and after.
    __device__ __forceinline__ void count(const u16* words, i64 start, i64 stop) const {
        __syncthreads();
        for (int i = thread(); i < (Packed ? n_keys : 2 * n_keys); i += threads()) cells[i] = 0;
        __syncthreads();
        const i64 aligned = start - start % VECTOR_WORDS, step = threads() * VECTOR_WORDS;
        for (i64 at = aligned + thread() * VECTOR_WORDS; at < stop; at += step) {
            u32 loaded[VECTOR_WORDS];
            load_vector<VECTOR_WORDS>(words + at, loaded);
            const int first = int(greater<i64>(start - at, 0));
            const int last = int(lesser<i64>(stop - at, VECTOR_WORDS));
#pragma unroll
            for (int i = 0; i < VECTOR_WORDS; ++i) {
                const u32 word = loaded[i] - 2 * u32(first_key);  // Wraps, below the window.
                if (i < first || i >= last || word >= 2 * u32(n_keys)) continue;
                if (Packed) {
                    atomicAdd(cells + word / 2, word % 2 ? 1u << neg_bits : 1u);
                } else {
                    atomicAdd(cells + word, 1u);
                }
            }
        }
        __syncthreads();
    }

    __device__ ClassTotals<u32> operator()(int key) const {
        if (!Packed) return {cells[2 * key], cells[2 * key + 1]};
        const u32 both = cells[key];
        return {both & ((1u << neg_bits) - 1), both >> neg_bits};
    }
};

// The block adds a bucket, reading it once for each window. If a counter has overflowed, the totals
// fall short: then it adds nothing, and returns false.
template <bool Packed>
__device__ __forceinline__ bool add_bucket(MetricSums& sums, const Metric& metric, Bucket bucket,
                                           const u16* words, u32* cells, int n_cells,
                                           int neg_bits = 0) {
    MetricSums with_bucket = sums;
    ClassTotals<u32> upto = bucket.below;
    for (int key = 0; key < BUCKET_KEYS;) {
        const Window<Packed> window(cells, n_cells, key, neg_bits);
        window.count(words, bucket.start(), i64(bucket.start()) + bucket.size());
        upto += add_keys<u32>(with_bucket, metric, {upto.neg, upto.pos}, window.n_keys, window);
        key += window.n_keys;
    }
    const bool whole = upto.neg - bucket.below.neg == bucket.rows.neg &&
                       upto.pos - bucket.below.pos == bucket.rows.pos;
    if (whole) sums = with_bucket;
    return whole;
}

// Blocks take the medium buckets in turn. The dynamic shared memory has `n_cells` u32.
__global__ void __launch_bounds__(FULL_THREADS)
settle_medium_buckets(const u16* words, const Bucket* listed, const BucketCounts* counts,
                      i64 n_cells, i64 neg_bits, MetricChoice choice, const u64* counters,
                      u64* out) {
    extern __shared__ u32 cells[];
    const u32 n_buckets = counts->medium;
    if (blockIdx.x >= n_buckets) return;
    const Metric metric(choice, counters);
    MetricSums sums = {};
    for (u32 i = blockIdx.x; i < n_buckets; i += gridDim.x) {
        const Bucket bucket = listed[i];
        if (!add_bucket<true>(sums, metric, bucket, words, cells, int(n_cells), int(neg_bits))) {
            add_bucket<false>(sums, metric, bucket, words, cells, int(n_cells));
        }
    }
    sums.add_to(out);
}

// Blocks take slices of the large buckets in turn, and add to tables[bucket][key][class].
__global__ void __launch_bounds__(FULL_THREADS)
count_large_buckets(const u16* words, const Bucket* large, const BucketCounts* counts, i64 n_cells,
                    i64 slice_rows, u32* tables) {
    extern __shared__ u32 cells[];
    i64 slice = blockIdx.x;  // This block's next, counted from the start of bucket i.
    for (u32 i = 0, n_buckets = counts->large; i < n_buckets; ++i) {
        const Bucket bucket = large[i];
        const i64 size = bucket.size(), n_slices = (size + slice_rows - 1) / slice_rows;
        for (; slice < n_slices; slice += gridDim.x) {
            const i64 start = slice * slice_rows, stop = lesser(start + slice_rows, size);
            for (int key = 0; key < BUCKET_KEYS;) {
                const Window<false> window(cells, int(n_cells), key);
                window.count(words, bucket.start() + start, bucket.start() + stop);
                u32* const table = tables + 2 * (i64(i) * BUCKET_KEYS + key);
                for (int cell = thread(); cell < 2 * window.n_keys; cell += threads()) {
                    if (cells[cell] != 0) atomicAdd(table + cell, cells[cell]);
                }
                key += window.n_keys;
            }
        }
        slice -= n_slices;
    }
}

// A block for each of those tables.
__global__ void __launch_bounds__(FULL_THREADS)
settle_large_buckets(const u32* tables, const Bucket* large, const BucketCounts* counts,
                     MetricChoice choice, const u64* counters, u64* out) {
    if (blockIdx.x >= counts->large) return;
    const ClassTotals<u32> below = large[blockIdx.x].below;
    MetricSums sums = {};
    const Metric metric(choice, counters);
    add_keys<u32>(sums, metric, {below.neg, below.pos}, BUCKET_KEYS, [&](int key) {
        return ClassTotals<u32>::load(tables, i64(blockIdx.x) * BUCKET_KEYS + key);
    });
    sums.add_to(out);
}

// Warps take the small buckets in turn. Each lane holds a few rows, and every row is shown to all.
__global__ void __launch_bounds__(THREADS)
settle_small_buckets(const u16* words, const Bucket* listed, i64 capacity,
                     const BucketCounts* counts, MetricChoice choice, const u64* counters,
                     u64* out) {
    constexpr int HELD = SMALL_BUCKET_ROWS / WARP;
    static_assert(SMALL_BUCKET_ROWS < 256, "three counts share one word, a byte each");
    const Metric metric(choice, counters);
    MetricSums sums = {};
    // The shuffle shows the compiler that all lanes loop together.
    const i64 first = __shfl_sync(ALL_LANES, first_item() / WARP, 0), n_buckets = counts->small;
    for (i64 i = first; i < n_buckets; i += item_stride() / WARP) {
        const Bucket bucket = listed[capacity - 1 - i];
        const int size = int(bucket.size());
        u32 own[HELD], seen[HELD] = {};  // Lower negatives, lower positives, tied negatives.
#pragma unroll
        for (int j = 0; j < HELD; ++j) {
            const int row = j * WARP + lane();
            own[j] = row < size ? words[bucket.start() + u32(row)] : 0;
        }
#pragma unroll
        for (int shown = 0; shown < HELD; ++shown) {
#pragma unroll 1
            for (int source = 0; source < lesser(size - shown * WARP, WARP); ++source) {
                const u32 other = __shfl_sync(ALL_LANES, own[shown], source);
                const u32 if_lower = other % 2 ? 1u << 8 : 1u;
#pragma unroll
                for (int j = 0; j < HELD; ++j) {
                    const u32 tied_negative = own[j] & ~1u;
                    seen[j] += other < tied_negative ? if_lower : u32(other == tied_negative) << 16;
                }
            }
        }
#pragma unroll
        for (int j = 0; j < HELD; ++j) {
            ClassTotals<u64> below = {seen[j] & 0xff, seen[j] >> 8 & 0xff};
            below += bucket.below;
            sums.add(metric, below, {seen[j] >> 16, own[j] % 2});  // A negative adds nothing.
        }
    }
    sums.add_to(out);
}
