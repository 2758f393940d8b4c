// Running sums, and sums by index. See scan.cuh for the first three arguments of a scan.
#include "scan.cuh"

// One block. Each chunk's own partial becomes that of all before it, and one more is appended for
// the whole. One thread adds, in order; the others only move data.
template <class T, int N>
__global__ void __launch_bounds__(THREADS) carry_partials(Partial<T, N>* partials, i64 n_chunks) {
    __shared__ Partial<T, N> staged[THREADS];
    Partial<T, N> done = {};
    for (i64 start = 0; start < n_chunks; start += THREADS) {
        const int count = int(lesser<i64>(n_chunks - start, THREADS));
        if (thread() < count) staged[thread()] = partials[start + thread()];
        __syncthreads();
        if (thread() == 0) {
            for (int i = 0; i < count; ++i) {
                const Partial<T, N> own = staged[i];
                staged[i] = done;
                done = done + own;
            }
        }
        __syncthreads();
        if (thread() < count) partials[start + thread()] = staged[thread()];
    }
    if (thread() == 0) partials[n_chunks] = done;
}

// `heads` starts as zeros. An empty segment has no item to mark.
__global__ void mark_heads(const i64* offsets, i64 n_segments, u8* heads) {
    for (i64 i = first_item(); i < n_segments; i += item_stride()) {
        if (offsets[i] < offsets[i + 1]) heads[offsets[i]] = 1;
    }
}

// `heads` may be null.
template <class T>
__global__ void __launch_bounds__(THREADS)
running_sums(i64 size, i64 length, Partial<T, 1>* partials, const T* values, const u8* heads,
             T* out) {
    scan(
        size, length, partials, out != nullptr,
        [&](i64 i) { return Item<T, 1>{{{values[i]}}, heads && heads[i]}; },
        [&](i64 i, Item<T, 1>, Partial<T, 1> upto) { out[i] = upto.sum.of[0]; });
}

// Neighbours with one index are summed first, so that sorted indices do not queue at one address.
template <class T>
__global__ void __launch_bounds__(THREADS)
scatter_add(i64 size, i64 length, const i64* index, const T* values, T* out) {
    const Chunk chunk(size, length);
    scan_chunk<T, 1>(
        chunk,
        [&](i64 i) { return Item<T, 1>{{{values[i]}}, i == 0 || index[i] != index[i - 1]}; },
        [&](i64 i, Item<T, 1>, Partial<T, 1> upto) {
            if (i + 1 == chunk.stop || index[i + 1] != index[i]) {
                atomicAdd(out + index[i], upto.sum.of[0]);
            }
        });
}

// From a tie table, each entry's segment and the running sum of `neg` within it. Adds to the four
// rows of `out`: positives, negatives, the pairs that the positives do not win, and ties. Each is
// at most 2^62, by MAX_SEGMENT_ROWS. `segments` is null for one segment.
__global__ void __launch_bounds__(THREADS)
total_segments(i64 size, i64 length, const u64* pos, const u64* neg, const u64* neg_upto,
               const u32* segments, i64 n_segments, u64* out) {
    const Chunk chunk(size, length);
    const auto segment = [&](i64 i) { return segments ? segments[i] : 0; };
    scan_chunk<u64, 4>(
        chunk,
        [&](i64 i) {
            const bool head = i == 0 || segment(i) != segment(i - 1);
            return Item<u64, 4>{{{pos[i], neg[i], pos[i] * neg_upto[i], pos[i] * neg[i]}}, head};
        },
        [&](i64 i, Item<u64, 4>, Partial<u64, 4> upto) {
            if (i + 1 < chunk.stop && segment(i + 1) == segment(i)) return;
#pragma unroll
            for (int row = 0; row < 4; ++row) {
                atomicAdd(out + row * n_segments + segment(i), upto.sum.of[row]);
            }
        });
}

// The third row of total_segments becomes the pairs won.
__global__ void count_wins(i64 n_segments, u64* totals) {
    for (i64 i = first_item(); i < n_segments; i += item_stride()) {
        u64& pairs = totals[2 * n_segments + i];
        pairs = totals[i] * totals[n_segments + i] - pairs;
    }
}
