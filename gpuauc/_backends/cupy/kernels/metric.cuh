// Pair counts and average precision, as sums over the entries of a tie table that is never stored.
//
// Either metric gives an entry two whole numbers, and adds up each times the entry's positives. So
// every route gives the same two integers, in whatever order it meets the entries.
#pragma once
#include "common.cuh"

template <class Count>
struct ClassTotals {
    Count neg, pos;

    // From totals[index][class] in global memory.
    static __device__ ClassTotals load(const Count* totals, i64 index) {
        Count both[2];
        load_vector<2>(totals + 2 * index, both);
        return {both[0], both[1]};
    }

    template <class Other = Count>
    __device__ void operator+=(ClassTotals<Other> other) {
        neg += other.neg;
        pos += other.pos;
    }
};

// Passed by value, as metric.py packs it.
struct MetricChoice {
    u64 is_precision;
    ClassTotals<u64> above;  // For precision: rows with higher scores than any of the launch.
};

struct Metric {
    bool is_precision;
    ClassTotals<u64> all;  // The launch's rows, and those above them.

    __device__ Metric(MetricChoice choice, ClassTotals<u64> rows)
        : is_precision(choice.is_precision), all(choice.above) {
        all += rows;
    }

    // From the counters that an earlier launch has filled; see `RowCounts`.
    __device__ Metric(MetricChoice choice, const u64* counters)
        : Metric(choice, {counters[1], counters[0]}) {}
};

struct Sum128 {
    u64 low, high;

    __device__ void add_product(u64 a, u64 b) {
        const u64 product = a * b;
        low += product;
        high += __umul64hi(a, b) + (low < product);
    }
};

// One thread's share of the two sums.
struct MetricSums {
    Sum128 of[2];

    // Adds the entry of one score, given the rows with lower scores.
    __device__ __forceinline__ void add(const Metric& metric, ClassTotals<u64> below,
                                        ClassTotals<u64> entry) {
        if (entry.pos == 0) return;
        // The negatives that a positive beats, and those that it beats or ties.
        u64 first = below.neg, second = below.neg + entry.neg;
        if (metric.is_precision) {
            // The precision's first and second HALF_PRECISION_BITS. Only the division rounds.
            constexpr double UNIT = double(1ull << HALF_PRECISION_BITS);
            const u64 tp = metric.all.pos - below.pos, fp = metric.all.neg - below.neg;
            const double scaled = double(tp) / double(tp + fp) * UNIT;
            first = u64(scaled);
            second = u64((scaled - double(first)) * UNIT);
        }
        of[0].add_product(entry.pos, first);
        of[1].add_product(entry.pos, second);
    }

    // The block calls this once. `out` has three limbs for each sum, worth 1, 2^32 and 2^64. A
    // thread adds less than 2^32 to the first two, so they need no carry until 2^32 threads have.
    __device__ __forceinline__ void add_to(u64* out) const {
        __shared__ u64 limbs[6];
        if (thread() < 6) limbs[thread()] = 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < 6; ++i) {
            const Sum128 sum = of[i / 3];
            const u64 own = i % 3 == 0 ? u32(sum.low) : i % 3 == 1 ? sum.low >> 32 : sum.high;
            if (!__any_sync(ALL_LANES, own != 0)) continue;
            const u64 total = warp_sum(own);
            if (lane() == 0) atomicAdd(limbs + i, total);
        }
        __syncthreads();
        if (thread() < 6 && limbs[thread()] != 0) atomicAdd(out + thread(), limbs[thread()]);
    }
};

// The block sums its threads' totals, and ends with a barrier.
template <class Count>
__device__ BlockSum<ClassTotals<Count>> block_totals(ClassTotals<Count> own) {
    const BlockSum<Count> neg = block_sum(own.neg);
    __syncthreads();
    const BlockSum<Count> pos = block_sum(own.pos);
    __syncthreads();
    return {{neg.before, pos.before}, {neg.total, pos.total}};
}

// The block adds the entries of `n_keys` consecutive keys, which are read(0), read(1) and so on,
// and lie above the rows `below`. Returns their totals. The caller owes a barrier before it changes
// them.
template <class Count, class Read>
__device__ __forceinline__ ClassTotals<Count> add_keys(MetricSums& sums, const Metric& metric,
                                                       ClassTotals<u64> below, int n_keys,
                                                       Read read) {
    const Share share(n_keys);
    ClassTotals<Count> own = {};
#pragma unroll 4
    for (int key = share.start; key < share.stop; ++key) own += read(key);
    const BlockSum<ClassTotals<Count>> sum = block_totals(own);
    below += sum.before;
    if (own.pos == 0) return sum.total;
#pragma unroll 1
    for (int key = share.start; key < share.stop; ++key) {
        const ClassTotals<Count> entry = read(key);
        sums.add(metric, below, {entry.neg, entry.pos});
        below += entry;
    }
    return sum.total;
}
