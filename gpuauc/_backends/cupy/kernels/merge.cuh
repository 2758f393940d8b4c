// Merge path (Odeh, Green, Mwassi, Shmueli and Birk, 2012): the merge of two rising arrays is cut
// into equal tiles, whatever the keys are, and a tile into equal shares for its threads.
#pragma once
#include "common.cuh"

constexpr int MERGE_TILE = THREADS * MERGE_ITEMS;

template <class Key>
__device__ bool goes_first(Key a, Key b, bool ties_to_a) {
    return ties_to_a ? a <= b : a < b;
}

// How many of the merge's first `diagonal` keys come from `a`.
template <class Key, class Index>
__device__ Index merge_path(const Key* a, Index n_a, const Key* b, Index n_b, Index diagonal,
                            bool ties_to_a) {
    Index low = greater<Index>(0, diagonal - n_b), high = lesser(diagonal, n_a);
    while (low < high) {
        const Index middle = low + ((high - low) >> 1);
        if (goes_first(a[middle], b[diagonal - 1 - middle], ties_to_a)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

// The block merges one tile, whose edges in `a` are cuts[tile] and cuts[tile + 1]. Each thread gets
// MERGE_ITEMS consecutive keys, as visit(item, key, whether it is a's, the b's merged before it).
// `staged` is MERGE_TILE keys of shared memory; the caller owes a barrier before it reuses them.
template <class Key, class Visit>
__device__ __forceinline__ void merge_tile(const Key* a, const Key* b, i64 size, const i64* cuts,
                                           i64 tile, bool ties_to_a, Key* staged, Visit visit) {
    const i64 a_start = cuts[tile], b_start = tile * MERGE_TILE - a_start;
    const int n_keys = int(lesser<i64>(size - tile * MERGE_TILE, MERGE_TILE));
    const int n_a = int(cuts[tile + 1] - a_start);
#pragma unroll
    for (int item = 0; item < MERGE_ITEMS; ++item) {
        const int i = item * THREADS + thread();
        if (i < n_keys) staged[i] = *(i < n_a ? a + a_start + i : b + b_start + (i - n_a));
    }
    __syncthreads();

    const int diagonal = lesser(thread() * MERGE_ITEMS, n_keys);
    int i = merge_path(staged, n_a, staged + n_a, n_keys - n_a, diagonal, ties_to_a);
    int j = n_a + diagonal - i;
    Key a_key = i < n_a ? staged[i] : 0, b_key = j < n_keys ? staged[j] : 0;
#pragma unroll
    for (int item = 0; item < MERGE_ITEMS; ++item) {
        if (diagonal + item < n_keys) {
            const bool from_a = j == n_keys || (i < n_a && goes_first(a_key, b_key, ties_to_a));
            visit(item, from_a ? a_key : b_key, from_a, b_start + (j - n_a));
            const int next = from_a ? ++i : ++j;
            const Key key = next < n_keys ? staged[next] : 0;
            a_key = from_a ? key : a_key;
            b_key = from_a ? b_key : key;
        }
    }
}
