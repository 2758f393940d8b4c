// Four ways to count the pairs of a query and a key in which the key is below the query, and those
// in which it is not above it. One class's keys are the queries. Each kernel adds to `pairs`.
#include "merge.cuh"
#include "search.cuh"

// A count that may pass 2^64: limbs[0] + limbs[1] * 2^32 + limbs[2] * 2^64. Each thread adds less
// than 2^32 to the first two, so they need no carry until 2^32 threads have.
struct WideCount {
    u64 limbs[3];

    // Every lane calls this, to add low + high * 2^64.
    __device__ void add(u64 low, u64 high = 0) {
        const u64 parts[3] = {low & 0xffffffffu, low >> 32, high};
#pragma unroll
        for (int i = 0; i < 3; ++i) {
            if (!__any_sync(ALL_LANES, parts[i] != 0)) continue;
            const u64 sum = warp_sum(parts[i]);
            if (lane() == 0) atomicAdd(limbs + i, sum);
        }
    }
};

struct Pairs {
    WideCount below, not_above;
};

// The comparison matrix. A block holds ROW_ITEMS queries a thread in registers and a tile of keys
// in shared memory, which all threads read in step. Neither side need be sorted.
template <class Key>
__global__ void __launch_bounds__(THREADS)
count_by_comparing(const Key* queries, i64 n_queries, const Key* keys, i64 n_keys, Pairs* pairs) {
    constexpr int TILE = THREADS * ROW_ITEMS;
    __shared__ Key staged[TILE];
    const i64 across = (n_keys + TILE - 1) / TILE, down = (n_queries + TILE - 1) / TILE;
    u64 below = 0, not_above = 0;  // Each grows by at most 1 a comparison.
    for (i64 tile = blockIdx.x; tile < across * down; tile += gridDim.x) {
        const i64 key_start = tile % across * TILE, first = tile / across * TILE + thread();
        const int n_staged = int(lesser<i64>(n_keys - key_start, TILE));
        for (int j = thread(); j < n_staged; j += THREADS) staged[j] = keys[key_start + j];
        __syncthreads();
        if (first < n_queries) {
            Key own[ROW_ITEMS];
            u32 lower[ROW_ITEMS] = {}, not_higher[ROW_ITEMS] = {};
#pragma unroll
            for (int i = 0; i < ROW_ITEMS; ++i) {
                own[i] = queries[lesser(first + i * THREADS, n_queries - 1)];
            }
            for (int j = 0; j < n_staged; ++j) {
                const Key key = staged[j];
#pragma unroll
                for (int i = 0; i < ROW_ITEMS; ++i) {
                    lower[i] += key < own[i];
                    not_higher[i] += key <= own[i];
                }
            }
#pragma unroll
            for (int i = 0; i < ROW_ITEMS; ++i) {
                if (first + i * THREADS < n_queries) {
                    below += lower[i];
                    not_above += not_higher[i];
                }
            }
        }
        __syncthreads();
    }
    pairs->below.add(below);
    pairs->not_above.add(not_above);
}

// Rising keys, and queries in any order. Requires n_queries * n_keys < 2^64.
template <class Key>
__global__ void __launch_bounds__(THREADS)
count_by_search(const Key* queries, i64 n_queries, const Key* keys, i64 n_keys, Pairs* pairs) {
    constexpr int CAPACITY = SPLITTER_BYTES / sizeof(Key);
    __shared__ Key splitters[CAPACITY];
    const Searcher<Key> searcher(keys, n_keys, splitters, CAPACITY);
    __syncthreads();
    u64 below = 0, not_above = 0;
    for (i64 i = first_item(); i < n_queries; i += item_stride()) {
        const Rank rank = searcher.rank(queries[i]);
        below += u64(rank.below);
        not_above += u64(rank.not_above);
    }
    pairs->below.add(below);
    pairs->not_above.add(not_above);
}

// Both sides rise, and `cuts` is what cut_merge gives for two orders. Merged with ties to the
// queries, the keys before a query are those below it; merged the other way, those not above it.
// Neighbouring blocks take a tile in the two orders, so that they mostly read the same lines.
// Requires n_queries * n_keys < 2^64.
template <class Key>
__global__ void __launch_bounds__(THREADS)
count_by_merge(const Key* queries, i64 n_queries, const Key* keys, i64 n_keys, const i64* cuts,
               Pairs* pairs) {
    __shared__ Key staged[MERGE_TILE];
    const i64 size = n_queries + n_keys, n_tiles = (size + MERGE_TILE - 1) / MERGE_TILE;
    u64 below = 0, not_above = 0;
    for (i64 task = blockIdx.x; task < 2 * n_tiles; task += gridDim.x) {
        const i64 order = task % 2;
        u64 sum = 0;
        merge_tile(queries, keys, size, cuts + order * (n_tiles + 1), task / 2, order == 0, staged,
                   [&](int, Key, bool is_query, i64 before) { sum += is_query ? u64(before) : 0; });
        below += order == 0 ? sum : 0;
        not_above += order == 0 ? 0 : sum;
        __syncthreads();
    }
    pairs->below.add(below);
    pairs->not_above.add(not_above);
}

// From totals[key][class], with the positives as queries. A block takes an equal share of the keys,
// and sums the negatives below them for itself.
__global__ void __launch_bounds__(THREADS)
count_by_histogram(const u64* totals, i64 n_keys, Pairs* pairs) {
    const i64 share = n_keys / gridDim.x, start = blockIdx.x * share;  // A multiple of THREADS.
    u64 earlier = 0;
    for (i64 key = thread(); key < start; key += THREADS) earlier += totals[2 * key];
    earlier = block_sum(earlier).total;
    for (i64 key = start + thread(); key < start + share; key += THREADS) {
        const u64 neg = totals[2 * key], pos = totals[2 * key + 1];
        __syncthreads();
        const BlockSum<u64> sum = block_sum(neg);
        const u64 below = earlier + sum.before;
        earlier += sum.total;
        if (!__any_sync(ALL_LANES, pos != 0)) continue;
        pairs->below.add(pos * below, __umul64hi(pos, below));
        pairs->not_above.add(pos * (below + neg), __umul64hi(pos, below + neg));
    }
}
