// Each row of a tile counted among that row's own sorted edges: `ShortCuts.count_by_row`.
//
// A block takes one row at a time. For a good model, nearly every score is below the row's lowest
// edge and costs one comparison. Most of the rest reach only the lowest edges, so the first
// PRIVATE_GAPS of those are counted in shared memory.
#include "common.cuh"

__device__ inline void add_to_cell(u32* own_counts, u64* counts, i64 cell, u32 amount) {
    if (!amount) return;
    if (cell < 2 * PRIVATE_GAPS) {
        atomicAdd(own_counts + cell, amount);
    } else {
        atomicAdd(counts + cell, u64(amount));
    }
}

// `Key` is the signed integer as wide as the scores. A row has fewer than 2^32 of them.
template <class Key>
__global__ void __launch_bounds__(THREADS)
count_by_row(const Key* scores, i64 n_rows, i64 width, const Key* all_edges, i64 n_edges,
             u64* all_counts, Key* highest) {
    constexpr Key HIGHEST = Key(~u64(0) >> (65 - 8 * sizeof(Key)));
    __shared__ u32 own_counts[2 * PRIVATE_GAPS];
    __shared__ Key warp_tops[THREADS / WARP];
    const int n_own = 2 * int(lesser<i64>(n_edges, PRIVATE_GAPS));

    for (i64 row = blockIdx.x; row < n_rows; row += gridDim.x) {
        const Key* edges = all_edges + row * n_edges;
        u64* counts = all_counts + 2 * row * n_edges;
        // A thread clears the counters that it has just read, so that needs no barrier between.
        for (int cell = thread(); cell < n_own; cell += THREADS) own_counts[cell] = 0;
        __syncthreads();

        // Tied scores would all wait for one counter, so a thread adds a run of them at once.
        const Key first_edge = edges[0];
        Key top = -HIGHEST;
        i64 last_cell = 0;
        u32 run = 0;
        for (i64 i = thread(); i < width; i += THREADS) {
            const Key bits = scores[row * width + i], key = bits < 0 ? -(bits & HIGHEST) : bits;
            top = greater(top, key);
            if (key < first_edge) continue;
            const i64 place = count_before(edges, n_edges, key, true) - 1;
            const i64 cell = 2 * place + (edges[place] == key);
            if (cell != last_cell) {
                add_to_cell(own_counts, counts, last_cell, run);
                last_cell = cell, run = 0;
            }
            ++run;
        }
        add_to_cell(own_counts, counts, last_cell, run);
        top = warp_max(top);
        if (lane() == 0) warp_tops[thread() / WARP] = top;
        __syncthreads();

        if (thread() == 0) {
            for (int warp = 1; warp < THREADS / WARP; ++warp) top = greater(top, warp_tops[warp]);
            highest[row] = greater(highest[row], top);
        }
        for (int cell = thread(); cell < n_own; cell += THREADS) {
            if (own_counts[cell]) atomicAdd(counts + cell, u64(own_counts[cell]));
        }
    }
}
