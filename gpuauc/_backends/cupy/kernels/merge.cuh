// Merge path (Odeh, Green, Mwassi, Shmueli and Birk, 2012): the merge of two rising arrays is cut
// into equal tiles, whatever the keys are, and a tile into equal shares for its threads.
#pragma once
#include "common.cuh"

constexpr int MERGE_TILE = THREADS * MERGE_ITEMS;

// How many of the merge's first `diagonal` keys come from `a`, whose keys go first in a tie.
template <class Key, class Index>
__device__ Index merge_path(const Key* a, Index n_a, const Key* b, Index n_b, Index diagonal) {
    Index low = greater<Index>(0, diagonal - n_b), high = lesser(diagonal, n_a);
    while (low < high) {
        const Index middle = low + ((high - low) >> 1);
        if (a[middle] <= b[diagonal - 1 - middle]) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

// One tile of the merge, whose edges in `a` are cuts[tile] and cuts[tile + 1], in shared memory.
// Each thread merges MERGE_ITEMS consecutive keys of it.
template <class Key>
struct MergeTile {
    const Key* staged;  // The tile's keys of `a`, and then those of `b`.
    i64 a_start, b_start;
    int n_a, n_keys;
    int a_before, b_before;  // The tile's keys of each side that go to lower threads.

    // The block calls this. `shared` has MERGE_TILE keys, and the caller owes a barrier before it
    // reuses them.
    __device__ __forceinline__ MergeTile(const Key* a, const Key* b, i64 size, const i64* cuts,
                                         i64 tile, Key* shared)
        : staged(shared), a_start(cuts[tile]), b_start(tile * MERGE_TILE - a_start),
          n_a(int(cuts[tile + 1] - a_start)),
          n_keys(int(lesser<i64>(size - tile * MERGE_TILE, MERGE_TILE))) {
#pragma unroll
        for (int item = 0; item < MERGE_ITEMS; ++item) {
            const int i = item * THREADS + thread();
            if (i < n_keys) shared[i] = *(i < n_a ? a + a_start + i : b + b_start + (i - n_a));
        }
        __syncthreads();
        const int diagonal = lesser(thread() * MERGE_ITEMS, n_keys);
        a_before = merge_path(staged, n_a, staged + n_a, n_keys - n_a, diagonal);
        b_before = diagonal - a_before;
    }

    // Calls visit(item, key, whether it is a's, the a's merged before it, the b's).
    template <class Visit>
    __device__ __forceinline__ void merge(Visit visit) const {
        int i = a_before, j = n_a + b_before;
        Key a_key = i < n_a ? staged[i] : 0, b_key = j < n_keys ? staged[j] : 0;
#pragma unroll
        for (int item = 0; item < MERGE_ITEMS; ++item) {
            if (a_before + b_before + item < n_keys) {
                const bool from_a = j == n_keys || (i < n_a && a_key <= b_key);
                visit(item, from_a ? a_key : b_key, from_a, a_start + i, b_start + (j - n_a));
                const int next = from_a ? ++i : ++j;
                const Key key = next < n_keys ? staged[next] : 0;
                a_key = from_a ? key : a_key;
                b_key = from_a ? b_key : key;
            }
        }
    }
};
