// A tile's rows in two groups, such as its negatives and its positives.
//
// The block orders them by group in shared memory, so that it takes two global atomics for the tile
// and its stores coalesce.
#pragma once
#include "rows.cuh"

constexpr int ROW_TILE = THREADS * ROW_ITEMS;

struct Sides {
    static_assert(ROW_TILE < 1 << 16, "a tile's two counts share one word");
    u32 first, second;  // Bit i says whether this thread's item i is in that group.
    int n_first, n_second, next_first, next_second;

    // The block calls this. Its barrier keeps this tile out of shared memory until the last has left.
    __device__ __forceinline__ Sides(u32 first, u32 second) : first(first), second(second) {
        const BlockSum<int> sum = block_sum(__popc(second) << 16 | __popc(first));
        n_first = sum.total & 0xffff, n_second = sum.total >> 16;
        next_first = sum.before & 0xffff, next_second = n_first + (sum.before >> 16);
    }

    // Calls put(item, its place in the tile's new order) for each of this thread's items in a group.
    template <class Put>
    __device__ __forceinline__ void place(Put put) const {
        int a = next_first, b = next_second;
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            if (first >> i & 1) put(i, a++);
            if (second >> i & 1) put(i, b++);
        }
    }

    // The block calls this after `place`. It adds each group to its count in `filled`, and calls
    // copy(place, whether it is in the second group, its index among all rows of that group).
    template <class Copy>
    __device__ __forceinline__ void append(u64* filled, Copy copy) const {
        __shared__ i64 starts[2];
        if (thread() < 2) {
            const int count = thread() ? n_second : n_first;
            starts[thread()] = count ? i64(atomicAdd(filled + thread(), u64(count))) : 0;
        }
        __syncthreads();
        for (int i = thread(); i < n_first + n_second; i += THREADS) {
            copy(i, i >= n_first, i < n_first ? starts[0] + i : starts[1] + (i - n_first));
        }
    }
};
