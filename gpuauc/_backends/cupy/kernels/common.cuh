// Types, and what a thread, a warp and a block do together. The constants in capitals that no file
// defines come from tuning.py.
//
// Any position in a global array is an i64. An int only ever counts within one tile.
//
// A second number in __launch_bounds__ is the blocks that must fit on a multiprocessor. It is given
// where the compiler would otherwise spill registers to make room for more.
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
__device__ inline int threads() { return int(blockDim.x); }
__device__ inline int lane() { return thread() % WARP; }

// Every lane calls this. The shuffle shows the compiler that they will all loop together.
__device__ inline int warp_in_block() { return __shfl_sync(ALL_LANES, thread() / WARP, 0); }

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

// Every lane calls this, and gets the sum up to and including its own value.
template <class T>
__device__ T warp_running_sum(T value) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const T lower = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane() >= distance) value += lower;
    }
    return value;
}

template <class T>
struct BlockSum {
    T before;  // Over the lower threads.
    T total;
};

// All the block's threads call this. The caller owes a barrier before it calls it again.
template <class T>
__device__ BlockSum<T> block_sum(T value) {
    __shared__ T warp_totals[WARP];
    const int warp = thread() / WARP;
    const T running = warp_running_sum(value);
    if (lane() == WARP - 1) warp_totals[warp] = running;
    __syncthreads();
    const T total = lane() < threads() / WARP ? warp_totals[lane()] : 0;
    const T upto = warp_running_sum(total);
    const T lower_warps = __shfl_sync(ALL_LANES, upto - total, warp);
    return {lower_warps + running - value, __shfl_sync(ALL_LANES, upto, WARP - 1)};
}

// All the block's threads call this. If any of them says so, `flag` stops being zero. It ends with
// a barrier.
__device__ inline void raise_flag(u64* flag, bool raised) {
    if (__syncthreads_or(raised) && thread() == 0) atomicMax(flag, u64(1));
}

// A hash: each bit of the result depends on every bit of the number.
__device__ inline u32 scrambled(u32 number) {
    number = (number ^ number >> 16) * 0x9e3779b1u;
    number = (number ^ number >> 15) * 0x85ebca6bu;
    return number ^ number >> 16;
}

// The consecutive items that one thread takes when the block shares out `size` of them. An odd
// share puts the threads of a warp in different banks of shared memory.
struct Share {
    int start, stop;

    __device__ explicit Share(int size) {
        const int length = (size + threads() - 1) / threads() | 1;
        start = lesser(thread() * length, size);
        stop = lesser(start + length, size);
    }
};

// Reads N consecutive values, up to 16 bytes with each instruction. `source` is aligned to 16
// bytes or to the N values' size, whichever is less, and nothing writes it during the launch.
template <int N, class T, class Wider>
__device__ __forceinline__ void load_vector(const T* source, Wider* values) {
    constexpr int SIZE = sizeof(T), BYTES = N * SIZE;
    u32 words[(BYTES + 3) / 4];
    if constexpr (BYTES >= 16) {
#pragma unroll
        for (int i = 0; i < BYTES / 16; ++i) {
            const uint4 four = __ldg(reinterpret_cast<const uint4*>(source) + i);
            words[4 * i] = four.x, words[4 * i + 1] = four.y;
            words[4 * i + 2] = four.z, words[4 * i + 3] = four.w;
        }
    } else if constexpr (BYTES == 8) {
        const uint2 two = __ldg(reinterpret_cast<const uint2*>(source));
        words[0] = two.x, words[1] = two.y;
    } else if constexpr (BYTES == 4) {
        words[0] = __ldg(reinterpret_cast<const u32*>(source));
    } else {
        words[0] = __ldg(reinterpret_cast<const u16*>(source));
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
        if constexpr (SIZE == 8) {
            values[i] = u64(words[2 * i + 1]) << 32 | words[2 * i];
        } else {
            values[i] = T(words[i * SIZE / 4] >> 8 * (i * SIZE % 4));
        }
    }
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
