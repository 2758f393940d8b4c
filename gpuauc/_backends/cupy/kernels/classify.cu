// Rows to classes, and rows to the bare keys of each class. Blocks take tiles in turn.
#include "rows.cuh"

constexpr int ROW_TILE = THREADS * ROW_ITEMS;

template <class Bits>
__global__ void __launch_bounds__(THREADS, 3) classify(Rows rows, u8* classes, u64* counters) {
    RowCounts row_counts;
    for (i64 tile = blockIdx.x; tile * ROW_TILE < rows.size; tile += gridDim.x) {
        const Items<Bits> items = read_items<Bits, true>(rows, tile * ROW_TILE, row_counts);
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            const i64 row = tile * ROW_TILE + items.offset(i);
            const u8 other = items.negative >> i & 1 ? NEGATIVE : SKIPPED;
            if (row < rows.size) classes[row] = items.positive >> i & 1 ? POSITIVE : other;
        }
    }
    row_counts.add_to(counters);
}

// The negatives' keys fill `keys` from its start and the positives' from its end, in any order.
// `filled` counts both, by class, from zero. A tile is grouped by class in shared memory, so that
// it takes two atomics and its stores coalesce.
template <class Bits>
__global__ void __launch_bounds__(THREADS)
split_by_class(Rows rows, KeyOf<Bits>* keys, u64* filled, u64* counters) {
    static_assert(ROW_TILE < 1 << 16, "a tile's two counts share one word");
    __shared__ KeyOf<Bits> grouped[ROW_TILE];
    __shared__ i64 starts[2];
    RowCounts row_counts;
    for (i64 tile = blockIdx.x; tile * ROW_TILE < rows.size; tile += gridDim.x) {
        const Items<Bits> items = read_items<Bits>(rows, tile * ROW_TILE, row_counts);
        // Its barrier also keeps this tile out of `grouped` until the last has left.
        const BlockSum<int> sum = block_sum(__popc(items.positive) << 16 | __popc(items.negative));
        const int n_pos = sum.total >> 16, n_neg = sum.total & 0xffff;
        if (thread() == NEGATIVE || thread() == POSITIVE) {
            const int count = thread() == POSITIVE ? n_pos : n_neg;
            const i64 before = i64(atomicAdd(filled + thread(), u64(count)));
            starts[thread()] = thread() == POSITIVE ? rows.size - before - n_pos : before;
        }
        int next_neg = sum.before & 0xffff, next_pos = n_neg + (sum.before >> 16);
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            if (items.negative >> i & 1) grouped[next_neg++] = items.keys[i];
            if (items.positive >> i & 1) grouped[next_pos++] = items.keys[i];
        }
        __syncthreads();
        for (int i = thread(); i < n_neg + n_pos; i += THREADS) {
            keys[i < n_neg ? starts[NEGATIVE] + i : starts[POSITIVE] + (i - n_neg)] = grouped[i];
        }
    }
    row_counts.add_to(counters);
}
