// Running sums that start afresh at each "head", with no waiting between blocks.
//
// The items are cut into chunks, one to a warp. A scan takes three launches: a kernel sums up each
// chunk as a `Partial`; carry_partials turns those into what precedes each chunk; the kernel runs
// again, and writes.
//
// The order of additions depends only on the number of items, so float sums are the same from run
// to run. And at every level, a block of items adds exactly the last sum of the block before it. So
// sums of non-negative floats never fall, and a zero leaves the sum as it was, which a curve needs
// and which most parallel scans do not promise.
#pragma once
#include "common.cuh"

// N sums side by side. With N = 0 a scan only counts heads.
template <class T, int N>
struct Sums {
    T of[N > 0 ? N : 1];

    __device__ Sums operator+(Sums later) const {
#pragma unroll
        for (int i = 0; i < N; ++i) later.of[i] = of[i] + later.of[i];
        return later;
    }

    __device__ Sums of_lane(int source) const {
        Sums theirs = {};
#pragma unroll
        for (int i = 0; i < N; ++i) theirs.of[i] = __shfl_sync(ALL_LANES, of[i], source);
        return theirs;
    }
};

template <class T, int N>
struct Item {
    Sums<T, N> value;
    bool head;
};

// A stretch of items: the sum from its last head on (of all, if it has none), and its heads.
template <class T, int N>
struct Partial {
    Sums<T, N> sum;
    i64 heads;

    __device__ Partial operator+(Partial later) const {
        return {later.heads ? later.sum : sum + later.sum, heads + later.heads};
    }
};

// This warp's items. `length` is a multiple of WARP.
struct Chunk {
    i64 index, start, stop;

    __device__ Chunk(i64 size, i64 length, i64 index)
        : index(index), start(index * length), stop(lesser(start + length, size)) {}

    // A chunk for each warp of the grid.
    __device__ Chunk(i64 size, i64 length)
        : Chunk(size, length, i64(blockIdx.x) * (THREADS / WARP) + warp_in_block()) {}
};

// Every lane calls this. Item i is read(i), and write(i, item, upto) gets the `Partial` of the
// chunk's items up to and including it. Returns that of the whole chunk.
template <class T, int N, class Read, class Write>
__device__ __forceinline__ Partial<T, N> scan_chunk(Chunk chunk, Read read, Write write) {
    Partial<T, N> done = {};
    for (i64 step = chunk.start; step < chunk.stop; step += WARP) {
        const i64 i = step + lane();
        const Item<T, N> item = i < chunk.stop ? read(i) : Item<T, N>{};
        const u32 heads = __ballot_sync(ALL_LANES, item.head);
        const u32 heads_upto = heads & (ALL_LANES >> (WARP - 1 - lane()));
        const int run_start = WARP - 1 - __clz(int(heads_upto));  // -1 if before this step.
        Sums<T, N> sum = item.value;
        if (heads != ALL_LANES) {
            // Sklansky's scan: the upper half of each group adds the last sum of the lower half.
#pragma unroll
            for (int half = 1; half < WARP; half *= 2) {
                const int source = (lane() & -2 * half) + half - 1;
                const Sums<T, N> lower = sum.of_lane(source);
                if (lane() > source && run_start <= source) sum = lower + sum;
            }
        }
        const Partial<T, N> upto = done + Partial<T, N>{sum, __popc(heads_upto)};
        if (i < chunk.stop) write(i, item, upto);
        done = {upto.sum.of_lane(WARP - 1), done.heads + __popc(heads)};
    }
    return done;
}

// Either launch of a scan. In the second, write's `upto` covers all items from the first.
template <class T, int N, class Read, class Write>
__device__ __forceinline__ void scan(i64 size, i64 length, Partial<T, N>* partials, bool writing,
                                     Read read, Write write) {
    const Chunk chunk(size, length);
    if (chunk.start >= size) return;
    const Partial<T, N> before = writing && chunk.index ? partials[chunk.index] : Partial<T, N>{};
    const Partial<T, N> own =
        scan_chunk<T, N>(chunk, read, [&](i64 i, Item<T, N> item, Partial<T, N> upto) {
            if (writing) write(i, item, before + upto);
        });
    if (!writing && lane() == 0) partials[chunk.index] = own;
}
