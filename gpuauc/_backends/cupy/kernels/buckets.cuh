// Counting 32-bit keys with no sort: what sample.cu, partition.cuh, plan.cu and reduce.cu share.
//
// A bucket is the rows whose keys differ only in their LOW_BITS. Within it a row is one 16-bit
// word: those bits, and then its class. Each bucket has a room in the array of words, whose size is
// guessed from a sample. Rows that find their room full are spilled to a list, and then placed in
// the bucket's annex, which lies after all the rooms.
//
// A bucket's cursor holds the place for its next word in its low half, and counts its positives in
// its high half. The host sees to it that no place passes 2^32.
#pragma once
#include "metric.cuh"

constexpr int BUCKET_KEYS = 1 << LOW_BITS, N_BUCKETS = 1 << (32 - LOW_BITS);
constexpr int PAGE_BUCKETS = N_BUCKETS / PAGES, PAGE_SHIFT = 21;
static_assert(LOW_BITS == 15, "a word holds the low bits and the class");
static_assert(PAGES == 1 << (32 - PAGE_SHIFT), "a key's top bits are its page");

// A bucket that adds to the metric.
struct Bucket {
    ClassTotals<u64> below;  // The rows, or the weights, of the lower buckets.
    ClassTotals<u32> rows;
    u32 room_start, n_in_room, annex_start, unused;

    __device__ u32 size() const { return rows.neg + rows.pos; }

    // Where its i-th word is.
    __device__ u32 place(u32 i) const {
        return i < n_in_room ? room_start + i : annex_start + (i - n_in_room);
    }
};

// What the kernels have decided. After either of the last two, the rest do nothing, and the host
// takes another way. partition.py has the same numbers.
enum Course : u64 {
    MOVE_ROWS,
    COUNT_ONLY,  // No key has low bits, as when bfloat16 is held as float32: a bucket is one score.
    TOO_SPREAD,  // Too many rows lie outside the pages that a block can keep.
    MISJUDGED,   // The sample misled: too many rows spilled, or a key has low bits after all.
};

// Passed from kernel to kernel, so that the host need not wait in between. It starts as zeros.
struct Progress {
    u64 course;
    double scale;             // Of weights; see weights.cuh.
    ClassTotals<u64> totals;  // Of all the rows, or of their weights.
    u64 high_weight;          // The sum of the weights' high halves, which shows if `totals` wrap.
    u64 n_rounded;            // Weights: the negatives' in its low half, the positives' in its high.
    u64 sample_has_low_bits, rows_have_low_bits;
    u64 n_spilled;
    // Medium buckets fill one list from its start and small ones from its end; large ones have a
    // list of their own.
    u64 n_small, n_medium, n_large;

    __device__ Whole whole(Above above) const {
        const double unit = scale != 0 ? scale : 1;
        return {totals, {above.neg * unit, above.pos * unit}};
    }
};

// A row that found its room full: how many did so before it, its bucket and its word.
struct Spilled {
    u64 bits;

    static __device__ u64 packed(u32 index, u32 bucket, u16 word) {
        return u64(index) << 33 | u64(bucket) << 16 | word;
    }
    __device__ u32 index() const { return u32(bits >> 33); }
    __device__ u32 bucket() const { return u32(bits >> 16) % N_BUCKETS; }
    __device__ u16 word() const { return u16(bits); }
};

// The pages in which some bucket has an amount. Real scores occupy a few dozen, so one block can
// plan all their buckets in a few steps.
struct OccupiedPages {
    const u32* amounts;  // Of every page.
    const u16* pages;    // Rising.
    int count;

    __device__ int n_buckets() const { return count * PAGE_BUCKETS; }
    __device__ int bucket(int i) const {
        return pages[i / PAGE_BUCKETS] * PAGE_BUCKETS + i % PAGE_BUCKETS;
    }
};

// A full block calls this once. It ends with a barrier.
template <class AmountOf>
__device__ __forceinline__ OccupiedPages find_occupied_pages(AmountOf amount_of) {
    __shared__ u32 amounts[PAGES];
    __shared__ u16 pages[PAGES];
    for (int page = thread(); page < PAGES; page += FULL_THREADS) amounts[page] = 0;
    __syncthreads();
    constexpr int LOADS = 8;
#pragma unroll 1
    for (int first = thread(); first < N_BUCKETS; first += LOADS * FULL_THREADS) {
        u32 own[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; ++i) own[i] = amount_of(first + i * FULL_THREADS);
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            if (own[i] != 0) atomicAdd(amounts + (first + i * FULL_THREADS) / PAGE_BUCKETS, own[i]);
        }
    }
    __syncthreads();
    const Share share(PAGES);
    int own = 0;
    for (int page = share.start; page < share.stop; ++page) own += amounts[page] != 0;
    const BlockSum<int> sum = block_sum(own);
    for (int page = share.start, next = sum.before; page < share.stop; ++page) {
        if (amounts[page] != 0) pages[next++] = u16(page);
    }
    __syncthreads();
    return {amounts, pages, sum.total};
}
