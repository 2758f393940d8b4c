// Metrics as sums over the entries of a tie table that is never stored.
//
// Each metric gives an entry whole numbers, and adds up each times the entry's rows. So every route
// gives the same integers, in whatever order it meets the entries. Weights count as rows once they
// are whole numbers too (see weights.cuh).
#pragma once
#include "common.cuh"

enum Kind {
    PAIRS,       // The wins; and the wins and ties.
    PRECISIONS,  // The first and the second HALF_PRECISION_BITS of each positive's precision.
    PLACEMENTS,  // The three sums of `PlacementSums` in records.py.
};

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

// For a precision: what has higher scores than any row of the launch. Passed by value.
using Above = ClassTotals<double>;

// What an entry is measured against.
struct Whole {
    ClassTotals<u64> rows;  // Those of the launch.
    Above above;

    // From the counters that an earlier launch has filled; see `RowCounts`.
    static __device__ Whole counted(const u64* counters, Above above) {
        return {{counters[1], counters[0]}, above};
    }
};

struct Sum128 {
    u64 low, high;

    __device__ void add_product(u64 a, u64 b) {
        const u64 product = a * b;
        low += product;
        high += __umul64hi(a, b) + (low < product);
    }

    // With fewer than 2^42 rows, no sum of squared placements passes 2^128.
    __device__ void add_squares(u64 count, u64 value) {
        add_product(count * value, value);
        high += __umul64hi(count, value) * value;
    }
};

// One thread's share of a metric's sums.
template <Kind K>
struct MetricSums {
    static constexpr int N_SUMS = K == PLACEMENTS ? 3 : 2;
    Sum128 of[N_SUMS];

    // Whether these rows add anything.
    template <class Count>
    static __device__ bool takes(ClassTotals<Count> rows) {
        return rows.pos != 0 || (K == PLACEMENTS && rows.neg != 0);
    }

    // Adds the rows `own` of one score, given all the rows with that score and with lower ones.
    __device__ __forceinline__ void add(const Whole& whole, ClassTotals<u64> below,
                                        ClassTotals<u64> tied, ClassTotals<u64> own) {
        if (!takes(own)) return;
        const u64 tp = whole.rows.pos - below.pos, fp = whole.rows.neg - below.neg;
        if constexpr (K == PAIRS) {
            of[0].add_product(own.pos, below.neg);
            of[1].add_product(own.pos, below.neg + tied.neg);
        } else if constexpr (K == PRECISIONS) {
            // Under 2^53 rows, only the division rounds.
            constexpr double UNIT = double(1ull << HALF_PRECISION_BITS);
            const double hits = double(tp) + whole.above.pos;
            const double scaled = hits / (hits + (double(fp) + whole.above.neg)) * UNIT;
            const u64 first = u64(scaled);
            of[0].add_product(own.pos, first);
            of[1].add_product(own.pos, u64((scaled - double(first)) * UNIT));
        } else {
            of[0].add_product(own.neg, 2 * tp - tied.pos);
            of[1].add_squares(own.pos, 2 * fp - tied.neg);
            of[2].add_squares(own.neg, 2 * tp - tied.pos);
        }
    }

    __device__ __forceinline__ void add(const Whole& whole, ClassTotals<u64> below,
                                        ClassTotals<u64> entry) {
        add(whole, below, entry, entry);
    }

    // The block calls this once. `out` has three limbs for each sum, worth 1, 2^32 and 2^64. A
    // thread adds less than 2^32 to the first two, so they need no carry until 2^32 threads have.
    __device__ __forceinline__ void add_to(u64* out) const {
        constexpr int N_LIMBS = 3 * N_SUMS;
        __shared__ u64 limbs[N_LIMBS];
        if (thread() < N_LIMBS) limbs[thread()] = 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < N_LIMBS; ++i) {
            const Sum128 sum = of[i / 3];
            const u64 own = i % 3 == 0 ? u32(sum.low) : i % 3 == 1 ? sum.low >> 32 : sum.high;
            if (!__any_sync(ALL_LANES, own != 0)) continue;
            const u64 total = warp_sum(own);
            if (lane() == 0) atomicAdd(limbs + i, total);
        }
        __syncthreads();
        if (thread() < N_LIMBS && limbs[thread()] != 0) atomicAdd(out + thread(), limbs[thread()]);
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
template <class Count, Kind K, class Read>
__device__ __forceinline__ ClassTotals<Count> add_keys(MetricSums<K>& sums, const Whole& whole,
                                                       ClassTotals<u64> below, int n_keys,
                                                       Read read) {
    const Share share(n_keys);
    ClassTotals<Count> own = {};
#pragma unroll 4
    for (int key = share.start; key < share.stop; ++key) own += read(key);
    const BlockSum<ClassTotals<Count>> sum = block_totals(own);
    below += sum.before;
    if (!sums.takes(own)) return sum.total;
#pragma unroll 1
    for (int key = share.start; key < share.stop; ++key) {
        const ClassTotals<Count> entry = read(key);
        sums.add(whole, below, {entry.neg, entry.pos});
        below += entry;
    }
    return sum.total;
}
