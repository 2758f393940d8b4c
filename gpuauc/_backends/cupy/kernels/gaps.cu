// Scores counted among sorted edges: `Backend.count_in_gaps`, with the index of `Gaps`.
//
// Most scores fall in the lowest gaps, which are few and wide. So a thread counts the very lowest
// in a register, and a block counts the next PRIVATE_GAPS in shared memory.
#include "common.cuh"

struct Cells {
    i64 low, high;  // Keys are held within these two to find their cell.
    i64 first;
};

__device__ inline float real_of(int bits) { return __int_as_float(bits); }
__device__ inline double real_of(i64 bits) { return __longlong_as_double(bits); }

// `Key` is the signed integer as wide as `Real`. A block takes fewer than 2^32 scores.
template <class Key, class Real>
__global__ void __launch_bounds__(FULL_THREADS)
count_in_gaps(const Key* scores, i64 size, const Key* edges, i64 n_edges, const int* starts,
              Cells cells, double scale, u64* counts, Key* lowest) {
    constexpr Key HIGHEST = Key(~u64(0) >> (65 - 8 * sizeof(Key)));
    __shared__ u32 own_counts[2 * PRIVATE_GAPS];
    __shared__ Key own_lowest[PRIVATE_GAPS];
    for (int gap = thread(); gap < PRIVATE_GAPS; gap += FULL_THREADS) {
        own_counts[2 * gap] = own_counts[2 * gap + 1] = 0;
        own_lowest[gap] = HIGHEST;
    }
    __syncthreads();

    // The last two gaps take the scores above the range in hand, and the NaNs that stand for none.
    // These may be whole tiles, so they too are counted in registers.
    const int last = int(n_edges - 1);
    const Key first_edge = edges[0], ceiling = edges[last - 1];
    u32 n_below = 0, n_above = 0;
    Key least_below = HIGHEST, least_above = HIGHEST;
    for (i64 i = first_item(); i < size; i += item_stride()) {
        const Key bits = scores[i], key = bits < 0 ? -(bits & HIGHEST) : bits;
        if (key < first_edge) {
            ++n_below, least_below = lesser(least_below, key);
            continue;
        }
        if (key > ceiling && key < HIGHEST) {
            ++n_above, least_above = lesser(least_above, key);
            continue;
        }
        const Key held = lesser(greater(key, Key(cells.low)), Key(cells.high));
        const Real value = real_of(held < 0 ? Key(-held | ~HIGHEST) : held);
        const int cell = int(Key(value * Real(scale)) - Key(cells.first)), start = starts[cell];
        const int gap = start + count_before(edges + start, starts[cell + 1] - start, key, false);
        const bool tied = edges[gap] == key;
        if (gap < PRIVATE_GAPS) {
            atomicAdd(own_counts + 2 * gap + tied, 1u);
            if (!tied) atomicMin(own_lowest + gap, key);
        } else {
            atomicAdd(counts + 2 * i64(gap) + tied, u64(1));
            if (!tied) atomicMin(lowest + gap, key);
        }
    }
    n_below = warp_sum(n_below), least_below = ~warp_max(~least_below);
    n_above = warp_sum(n_above), least_above = ~warp_max(~least_above);
    if (lane() == 0 && n_below) {
        atomicAdd(own_counts, n_below);
        atomicMin(own_lowest, least_below);
    }
    if (lane() == 0 && n_above) {
        atomicAdd(counts + 2 * i64(last), u64(n_above));
        atomicMin(lowest + last, least_above);
    }
    __syncthreads();

    for (int gap = thread(); gap < PRIVATE_GAPS; gap += FULL_THREADS) {
        if (own_counts[2 * gap]) {
            atomicAdd(counts + 2 * gap, u64(own_counts[2 * gap]));
            atomicMin(lowest + gap, own_lowest[gap]);
        }
        if (own_counts[2 * gap + 1]) atomicAdd(counts + 2 * gap + 1, u64(own_counts[2 * gap + 1]));
    }
}
