// Types, and what a thread, a warp and a block do together. The constants in capitals that no file
// defines come from tuning.py.
//
// Any position in a global array is an i64. An int only ever counts within one tile.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

template <class T>
__device__ T lesser(T a, T b) {
    return b < a ? b : a;
}

template <class T>
__device__ T greater(T a, T b) {
    return a < b ? b : a;
}

__device__ inline int thread() { return int(threadIdx.x); }
__device__ inline int lane() { return thread() % WARP; }

// A grid-stride loop is: for (i64 i = first_item(); i < size; i += item_stride())
__device__ inline i64 first_item() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline i64 item_stride() { return i64(gridDim.x) * blockDim.x; }

// Every lane calls these two, and every lane gets the result.
template <class T>
__device__ T warp_sum(T value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

template <class T>
__device__ T warp_max(T value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value = greater(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

template <class T>
struct BlockSum {
    T before;  // Over the lower threads.
    T total;
};

// All THREADS threads call this. The caller owes a barrier before it calls it again.
template <class T>
__device__ BlockSum<T> block_sum(T value) {
    __shared__ T warp_totals[THREADS / WARP];
    T running = value;
    for (int distance = 1; distance < WARP; distance *= 2) {
        const T lower = __shfl_up_sync(ALL_LANES, running, distance);
        if (lane() >= distance) running += lower;
    }
    if (lane() == WARP - 1) warp_totals[thread() / WARP] = running;
    __syncthreads();
    BlockSum<T> sum = {running - value, 0};
    for (int warp = 0; warp < THREADS / WARP; ++warp) {
        if (warp < thread() / WARP) sum.before += warp_totals[warp];
        sum.total += warp_totals[warp];
    }
    return sum;
}

// How many of the rising keys are below the query, or with `inclusive` not above it.
template <class Key, class Index>
__device__ Index count_before(const Key* keys, Index size, Key query, bool inclusive) {
    Index low = 0, high = size;
    while (low < high) {
        const Index middle = low + ((high - low) >> 1);
        const Key key = keys[middle];
        if (inclusive ? key <= query : key < query) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}
