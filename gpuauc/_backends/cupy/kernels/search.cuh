// Binary search for unsorted queries, whose first dozen steps stay in shared memory.
#pragma once
#include "common.cuh"

struct Rank {
    i64 below, not_above;
};

template <class Key>
struct Searcher {
    const Key* keys;
    i64 size, stride;
    const Key* splitters;  // The last key of each whole stride.
    int n_splitters;

    // The block fills `shared` from the rising keys. The caller owes a barrier before it searches.
    __device__ Searcher(const Key* keys, i64 size, Key* shared, int capacity)
        : keys(keys), size(size), stride(greater<i64>(1, (size + capacity - 1) / capacity)),
          splitters(shared), n_splitters(int(size / stride)) {
        for (int i = thread(); i < n_splitters; i += THREADS) {
            shared[i] = keys[(i + 1) * stride - 1];
        }
    }

    __device__ i64 count(Key query, bool inclusive) const {
        const i64 start = count_before(splitters, n_splitters, query, inclusive) * stride;
        const i64 between = lesser(stride - 1, size - start);
        return start + count_before(keys + start, between, query, inclusive);
    }

    __device__ Rank rank(Key query) const {
        const i64 below = count(query, false);
        const bool tied = below < size && keys[below] == query;
        return {below, tied ? count(query, true) : below};
    }
};
