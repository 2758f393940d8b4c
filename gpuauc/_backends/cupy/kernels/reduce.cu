// Adds each bucket (see buckets.cuh) to a metric's sums. A warp compares the rows of a small
// bucket, a block counts each key of a medium one in shared memory, and many blocks count a large
// one.
//
// `Count` is u32 for rows, and u64 for the whole `weights` that lie beside the words. `words`
// starts at a multiple of 16 bytes, and is padded to one.
#include "buckets.cuh"

constexpr int VECTOR_WORDS = 8;

// Counters in shared memory for a window of a bucket's keys: one for each key and class. With
// `neg_bits` both classes share a u32, the negatives in that many low bits. That doubles the window,
// but a count may overflow.
template <class Count>
struct Window {
    static constexpr bool WEIGHTED = sizeof(Count) == 8;
    Count* cells;
    int neg_bits, first_key, n_keys;

    __device__ Window(void* shared, i64 shared_bytes, int first_key, int neg_bits = 0)
        : cells(static_cast<Count*>(shared)), neg_bits(WEIGHTED ? 0 : neg_bits),
          first_key(first_key) {
        const int n_cells = int(shared_bytes / i64(sizeof(Count)));
        n_keys = lesser(this->neg_bits ? n_cells : n_cells / 2, BUCKET_KEYS - first_key);
    }

    // The block counts the bucket's rows from `start` to `stop`, with a barrier before and after.
    __device__ __forceinline__ void count(const Bucket& bucket, u32 start, u32 stop,
                                          const u16* words, const u64* weights) const {
        __syncthreads();
        for (int i = thread(); i < (neg_bits ? n_keys : 2 * n_keys); i += threads()) cells[i] = 0;
        __syncthreads();
#pragma unroll 1
        while (start < stop) {  // Those in its room, and then those in its annex.
            const u32 end = start < bucket.n_in_room ? lesser(stop, bucket.n_in_room) : stop;
            add(words, weights, bucket.place(start), i64(bucket.place(start)) + (end - start));
            start = end;
        }
        __syncthreads();
    }

    // The rows of a long tie would queue at one counter. So a thread keeps the first key that it
    // meets in registers, and in such a bucket that is most likely the tie's.
    __device__ __forceinline__ void add(const u16* words, const u64* weights, i64 start,
                                        i64 stop) const {
        constexpr u32 NO_KEY = ~0u;
        u32 kept_key = NO_KEY;
        ClassTotals<Count> kept = {};
        const i64 aligned = start - start % VECTOR_WORDS, step = threads() * VECTOR_WORDS;
        for (i64 at = aligned + thread() * VECTOR_WORDS; at < stop; at += step) {
            u32 cell[VECTOR_WORDS];
            load_vector<VECTOR_WORDS>(words + at, cell);
            const int first = int(greater<i64>(start - at, 0));
            const int last = int(lesser<i64>(stop - at, VECTOR_WORDS));
#pragma unroll
            for (int half = 0; half < VECTOR_WORDS; half += VECTOR_WORDS / 2) {
                Count amount[VECTOR_WORDS / 2];  // Their loads overlap, and fit in registers.
#pragma unroll
                for (int i = half; i < half + VECTOR_WORDS / 2; ++i) {
                    cell[i] -= 2 * u32(first_key);  // Wraps, below the window.
                    const bool within = i >= first && i < last && cell[i] < 2 * u32(n_keys);
                    amount[i - half] = within && WEIGHTED ? Count(weights[at + i]) : within;
                }
#pragma unroll
                for (int i = half; i < half + VECTOR_WORDS / 2; ++i) {
                    if (amount[i - half] == 0) continue;
                    if (kept_key == NO_KEY) kept_key = cell[i] / 2;
                    if (cell[i] / 2 == kept_key) {
                        const Count pos = cell[i] % 2 ? amount[i - half] : 0;
                        kept += {amount[i - half] - pos, pos};
                    } else {
                        add_to_cell(cell[i], amount[i - half]);
                    }
                }
            }
        }
        if (kept.neg != 0) add_to_cell(2 * kept_key, kept.neg);
        if (kept.pos != 0) add_to_cell(2 * kept_key + 1, kept.pos);
    }

    __device__ __forceinline__ void add_to_cell(u32 cell, Count amount) const {
        if constexpr (WEIGHTED) {
            // Shared memory adds 32 bits in one step, and 64 only by a loop of attempts.
            u32* const halves = reinterpret_cast<u32*>(cells + cell);
            const u32 low = u32(amount), carry = atomicAdd(halves, low) + low < low;
            atomicAdd(halves + 1, u32(amount >> 32) + carry);
        } else {
            atomicAdd(cells + (cell >> (neg_bits != 0)), amount << cell % 2 * neg_bits);
        }
    }

    __device__ ClassTotals<Count> operator()(int key) const {
        if (!neg_bits) return {cells[2 * key], cells[2 * key + 1]};
        const Count both = cells[key];
        return {both & ((1u << neg_bits) - 1), both >> neg_bits};
    }
};

// Blocks take the medium buckets in turn, and read each once for every window.
template <Kind K, class Count>
__global__ void __launch_bounds__(FULL_THREADS)
reduce_medium_buckets(const u16* words, const u64* weights, const Bucket* listed,
                      const Progress* progress, i64 shared_bytes, i64 packed_neg_bits, Above above,
                      u64* out) {
    extern __shared__ u64 dynamic[];
    // What all threads have in common stays out of their registers.
    __shared__ Whole whole;
    __shared__ Bucket bucket;
    const u32 n_buckets = u32(progress->n_medium);
    if (blockIdx.x >= n_buckets) return;
    if (thread() == 0) whole = progress->whole(above);
    MetricSums<K> sums = {};
    int neg_bits = int(packed_neg_bits);
    for (u32 i = blockIdx.x; i < n_buckets;) {
        __syncthreads();
        if (thread() == 0) bucket = listed[i];
        __syncthreads();
        MetricSums<K> with_bucket = sums;
        ClassTotals<Count> seen = {};
        for (int key = 0; key < BUCKET_KEYS;) {
            const Window<Count> window(dynamic, shared_bytes, key, neg_bits);
            window.count(bucket, 0, bucket.size(), words, weights);
            ClassTotals<u64> below = bucket.below;
            below += seen;
            seen += add_keys<Count>(with_bucket, whole, below, window.n_keys, window);
            key += window.n_keys;
        }
        // If a shared counter has overflowed, the totals fall short, and the bucket is done again.
        const bool is_whole = seen.neg == bucket.rows.neg && seen.pos == bucket.rows.pos;
        if (Window<Count>::WEIGHTED || is_whole || neg_bits == 0) {
            sums = with_bucket, i += gridDim.x, neg_bits = int(packed_neg_bits);
        } else {
            neg_bits = 0;
        }
    }
    sums.add_to(out);
}

// Blocks take slices of the large buckets in turn, and add to tables[bucket][key][class].
template <class Count>
__global__ void __launch_bounds__(FULL_THREADS, 1)
count_large_buckets(const u16* words, const u64* weights, const Bucket* large,
                    const Progress* progress, i64 shared_bytes, i64 slice_rows, Count* tables) {
    extern __shared__ u64 dynamic[];
    u32 slice = blockIdx.x;  // This block's next, counted from the start of bucket i.
    for (u32 i = 0, n_buckets = u32(progress->n_large); i < n_buckets; ++i) {
        const Bucket bucket = large[i];
        const u32 length = u32(slice_rows), n_slices = (bucket.size() - 1) / length + 1;
        for (; slice < n_slices; slice += gridDim.x) {
            const u32 start = slice * length, stop = start + lesser(length, bucket.size() - start);
            for (int key = 0; key < BUCKET_KEYS;) {
                const Window<Count> window(dynamic, shared_bytes, key);
                window.count(bucket, start, stop, words, weights);
                Count* const table = tables + 2 * (i64(i) * BUCKET_KEYS + key);
#pragma unroll 1
                for (int cell = thread(); cell < 2 * window.n_keys; cell += threads()) {
                    if (window.cells[cell] != 0) atomicAdd(table + cell, window.cells[cell]);
                }
                key += window.n_keys;
            }
        }
        slice -= n_slices;
    }
}

// A block for each of those tables.
template <Kind K, class Count>
__global__ void __launch_bounds__(FULL_THREADS)
reduce_large_buckets(const Count* tables, const Bucket* large, const Progress* progress, Above above,
                     u64* out) {
    if (blockIdx.x >= progress->n_large) return;
    MetricSums<K> sums = {};
    add_keys<Count>(sums, progress->whole(above), large[blockIdx.x].below, BUCKET_KEYS, [&](int key) {
        return ClassTotals<Count>::load(tables, i64(blockIdx.x) * BUCKET_KEYS + key);
    });
    sums.add_to(out);
}

// What a row of a small bucket has seen of the others: those below it and those tied, by class.
template <class Count>
struct Seen {
    ClassTotals<u64> lower, level;

    __device__ void add(u32 own, u32 other, u64 weight) {
        const ClassTotals<u64> row = {other % 2 ? 0 : weight, other % 2 ? weight : 0};
        if (other / 2 < own / 2) lower += row;
        if (other / 2 == own / 2) level += row;
    }
    __device__ ClassTotals<u64> below() const { return lower; }
    __device__ ClassTotals<u64> tied() const { return level; }
};

template <>
struct Seen<u32> {
    static_assert(SMALL_BUCKET_ROWS < 256, "four counts share one word, a byte each");
    u32 bytes;

    __device__ void add(u32 own, u32 other, u64) {
        const u32 if_lower = other % 2 ? 1u << 8 : 1u;
        bytes += other / 2 < own / 2 ? if_lower : other / 2 == own / 2 ? if_lower << 16 : 0;
    }
    __device__ ClassTotals<u64> below() const { return {bytes & 0xff, bytes >> 8 & 0xff}; }
    __device__ ClassTotals<u64> tied() const { return {bytes >> 16 & 0xff, bytes >> 24}; }
};

// Warps take the small buckets in turn. Each lane holds a few rows, and every row is shown to all.
template <Kind K, class Count>
__global__ void __launch_bounds__(THREADS, 2)
reduce_small_buckets(const u16* words, const u64* weights, const Bucket* listed, i64 capacity,
                     const Progress* progress, Above above, u64* out) {
    constexpr int HELD = SMALL_BUCKET_ROWS / WARP;
    constexpr bool WEIGHTED = sizeof(Count) == 8;
    const Whole whole = progress->whole(above);
    MetricSums<K> sums = {};
    const i64 first = i64(blockIdx.x) * (THREADS / WARP) + warp_in_block();
    for (i64 i = first, n_buckets = i64(progress->n_small); i < n_buckets;
         i += item_stride() / WARP) {
        const Bucket bucket = listed[capacity - 1 - i];
        const int size = int(bucket.size());
        u32 own[HELD];
        u64 weight[HELD];
        Seen<Count> seen[HELD] = {};
#pragma unroll
        for (int j = 0; j < HELD; ++j) {
            const int row = j * WARP + lane();
            own[j] = row < size ? words[bucket.place(u32(row))] : 0;
            weight[j] = row >= size ? 0 : WEIGHTED ? weights[bucket.place(u32(row))] : 1;
        }
#pragma unroll
        for (int shown = 0; shown < HELD; ++shown) {
#pragma unroll 1
            for (int source = 0; source < lesser(size - shown * WARP, WARP); ++source) {
                const u32 other = __shfl_sync(ALL_LANES, own[shown], source);
                const u64 its = WEIGHTED ? __shfl_sync(ALL_LANES, weight[shown], source) : 1;
#pragma unroll
                for (int j = 0; j < HELD; ++j) seen[j].add(own[j], other, its);
            }
        }
#pragma unroll
        for (int j = 0; j < HELD; ++j) {
            ClassTotals<u64> below = seen[j].below();
            below += bucket.below;
            const u64 pos = own[j] % 2 ? weight[j] : 0;
            sums.add(whole, below, seen[j].tied(), {weight[j] - pos, pos});
        }
    }
    sums.add_to(out);
}
