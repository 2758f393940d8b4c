// Weighted pairs, from one sort of 64-bit words and one pass over them.
//
// A row's word is its key, its class and its position, from the highest bits down. So within a tie
// the negatives come first, and the order of additions is the same in every run. There are fewer
// than 2^31 rows. Weights are float64.
#include "rows.cuh"
#include "weights.cuh"

constexpr u64 SKIPPED_WORD = ~0ull;
constexpr int CLASS_BIT = 31;

// `words` is padded to whole tiles. `exponents` gets the highest exponent field among each class's
// weights.
__global__ void __launch_bounds__(THREADS)
pack_positions(Rows rows, u64* words, u64* exponents, u64* counters) {
    RowCounts row_counts;
    u64 highest_neg = 0, highest_pos = 0;
    for (i64 start = i64(blockIdx.x) * tile_rows(); start < rows.size;
         start += i64(gridDim.x) * tile_rows()) {
        const Items<u32> items = read_items<u32, true>(rows, start, row_counts);
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            const u64 positive = items.positive >> i & 1, negative = items.negative >> i & 1;
            if (positive) highest_pos = greater(highest_pos, items.weights[i]);
            if (negative) highest_neg = greater(highest_neg, items.weights[i]);
            const u64 row = u64(start + items.offset(i));
            const u64 word = u64(items.keys[i]) << 32 | positive << CLASS_BIT | row;
            words[start + i * THREADS + thread()] = positive | negative ? word : SKIPPED_WORD;
        }
    }
    RowCounts::raise(exponents + NEGATIVE, highest_neg >> FRACTION_BITS);
    RowCounts::raise(exponents + POSITIVE, highest_pos >> FRACTION_BITS);
    row_counts.add_to(counters);
}

// The power of two that brings a class's heaviest weight near 1, so that products of sums neither
// overflow nor vanish. weighted.py undoes it.
__device__ inline double scale_of(u64 exponent) {
    return power_of_two(MAX_EXPONENT - i64(exponent));
}

// What a stretch of sorted rows holds. Stretches join by `then`, which only adds and multiplies.
struct Summary {
    double neg, pos;
    double neg_first, pos_first;  // Pairs, by whose row comes first. Ties are among `neg_first`.
    double tied;
    double first_run_pos, last_run_neg;  // The runs that may go on beyond the stretch.
    i64 starts_a_run;                    // Whether any of its rows does.

    __device__ Summary then(const Summary& later) const {
        return {neg + later.neg,
                pos + later.pos,
                neg_first + later.neg_first + neg * later.pos,
                pos_first + later.pos_first + pos * later.neg,
                tied + later.tied + last_run_neg * later.first_run_pos,
                starts_a_run ? first_run_pos : first_run_pos + later.first_run_pos,
                later.starts_a_run ? later.last_run_neg : last_run_neg + later.last_run_neg,
                starts_a_run | later.starts_a_run};
    }

    // Every lane calls this. Lane 0 gets the lanes' stretches, joined in order.
    __device__ __forceinline__ Summary across_warp() const {
        Summary own = *this;
#pragma unroll
        for (int distance = 1; distance < WARP; distance *= 2) {
            const auto next = [&](auto sum) { return __shfl_xor_sync(ALL_LANES, sum, distance); };
            own = own.then({next(own.neg), next(own.pos), next(own.neg_first), next(own.pos_first),
                            next(own.tied), next(own.first_run_pos), next(own.last_run_neg),
                            next(own.starts_a_run)});
        }
        return own;
    }
};

// A warp for each chunk of `length` sorted words. Both sizes are multiples of WARP * ROW_ITEMS.
__global__ void __launch_bounds__(THREADS)
summarize_chunks(i64 size, i64 length, const u64* words, const double* weights,
                 const u64* exponents, Summary* summaries) {
    const i64 chunk = __shfl_sync(ALL_LANES, first_item() / WARP, 0);
    const i64 stop = lesser((chunk + 1) * length, size);
    if (chunk * length >= size) return;
    const double neg_scale = scale_of(exponents[NEGATIVE]);
    const double pos_scale = scale_of(exponents[POSITIVE]);
    Summary done = {};
    for (i64 step = chunk * length; step < stop; step += WARP * ROW_ITEMS) {
        u64 own[ROW_ITEMS];
        load_vector<ROW_ITEMS>(words + step + lane() * ROW_ITEMS, own);
        double weight[ROW_ITEMS];
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            weight[i] = own[i] == SKIPPED_WORD ? 0 : weights[own[i] % (1ull << CLASS_BIT)];
        }
        u64 previous = __shfl_up_sync(ALL_LANES, own[ROW_ITEMS - 1], 1);
        if (lane() == 0) previous = words[greater<i64>(step - 1, 0)];

        Summary stretch = {};
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            const bool positive = own[i] >> CLASS_BIT & 1;
            const double neg = positive ? 0 : weight[i] * neg_scale;
            const double pos = positive ? weight[i] * pos_scale : 0;
            const bool starts = own[i] != SKIPPED_WORD && own[i] >> 32 != previous >> 32;
            stretch = stretch.then({neg, pos, 0, 0, 0, starts ? 0 : pos, neg, starts});
            previous = own[i];
        }
        done = done.then(stretch.across_warp());
    }
    if (lane() == 0) summaries[chunk] = done;
}

// One warp joins the chunks' summaries.
__global__ void join_summaries(const Summary* summaries, i64 n_chunks, Summary* whole) {
    const i64 share = (n_chunks + WARP - 1) / WARP;
    Summary own = {};
    for (i64 i = lane() * share; i < lesser((lane() + 1) * share, n_chunks); ++i) {
        own = own.then(summaries[i]);
    }
    own = own.across_warp();
    if (lane() == 0) *whole = own;
}
