// Four ways to add to a metric's sums (see metric.cuh), which `out` holds.
//
// The first two count pairs only. Their queries may be either class's keys, and they count the keys
// below each query and those not above it.
#include "merge.cuh"
#include "metric.cuh"
#include "search.cuh"

// The comparison matrix. A block holds ROW_ITEMS queries a thread in registers and a tile of keys
// in shared memory, which all threads read in step. Neither side need be sorted.
template <class Key>
__global__ void __launch_bounds__(THREADS)
count_by_comparing(const Key* queries, i64 n_queries, const Key* keys, i64 n_keys, u64* out) {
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
    MetricSums<PAIRS>{{{below, 0}, {not_above, 0}}}.add_to(out);
}

// Rising keys, and queries in any order. Requires n_queries * n_keys < 2^64.
template <class Key>
__global__ void __launch_bounds__(THREADS)
count_by_search(const Key* queries, i64 n_queries, const Key* keys, i64 n_keys, u64* out) {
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
    MetricSums<PAIRS>{{{below, 0}, {not_above, 0}}}.add_to(out);
}

// The run of equal keys that is open at some point of a merge, and where it began in each class.
struct Run {
    u64 key;
    ClassTotals<u64> below;
};

// How many of `size` rising keys are below `highest`, which none exceeds. Most runs are short, and
// a block waits for this, so it looks back in growing steps and searches only the last of them.
template <class Key, class Index>
__device__ u64 count_below(const Key* keys, Index size, Key highest) {
    if (size == 0 || keys[size - 1] != highest) return u64(size);
    if (size == 1 || keys[size - 2] != highest) return u64(size - 1);
    constexpr int GROWTH = 8;
    Index tied = 2;
    while (tied * GROWTH <= size && keys[size - tied * GROWTH] == highest) tied *= GROWTH;
    const Index start = greater<Index>(size - tied * GROWTH + 1, 0);
    return u64(start + count_before(keys + start, size - tied - start, highest, false));
}

// The last run among these rising keys of each class. With no keys it is an empty run of key 0.
template <class Key, class Index>
__device__ Run last_run(const Key* pos, Index n_pos, const Key* neg, Index n_neg) {
    const Key key = greater<Key>(n_pos ? pos[n_pos - 1] : 0, n_neg ? neg[n_neg - 1] : 0);
    return {key, {count_below(neg, n_neg, key), count_below(pos, n_pos, key)}};
}

// From each class's rising keys, and the `cuts` of their merge. A run is added by the thread that
// meets the key after it, so runs may span any number of threads and tiles.
template <Kind K, class Key>
__global__ void __launch_bounds__(THREADS, 4)
count_by_merge(const Key* pos, i64 n_pos, const Key* neg, i64 n_neg, const i64* cuts, Above above,
               u64* out) {
    __shared__ Key staged[MERGE_TILE];
    __shared__ Run carried;  // Open at the tile's start.
    const Whole whole = {{u64(n_neg), u64(n_pos)}, above};
    const i64 size = n_pos + n_neg;
    MetricSums<K> sums = {};
    const auto close = [&](Run run, ClassTotals<u64> upto) {
        sums.add(whole, run.below, {upto.neg - run.below.neg, upto.pos - run.below.pos});
    };
    for (i64 index = blockIdx.x; index * MERGE_TILE < size; index += gridDim.x) {
        if (thread() == 0) {
            const Run earlier = last_run(pos, cuts[index], neg, index * MERGE_TILE - cuts[index]);
            carried = earlier;
        }
        const MergeTile<Key> tile(pos, neg, size, cuts, index, staged);
        Run run = last_run(tile.staged, tile.a_before, tile.staged + tile.n_a, tile.b_before);
        run.below += {u64(tile.b_start), u64(tile.a_start)};
        if (thread() == 0 || run.key == carried.key) run = carried;
        tile.merge([&](int, Key key, bool, i64 pos_before, i64 neg_before) {
            if (key == run.key) return;
            const Run next = {key, {u64(neg_before), u64(pos_before)}};
            close(run, next.below);
            run = next;
        });
        __syncthreads();
    }
    // No key comes after the last run.
    if (first_item() == item_stride() - 1) {
        close(last_run(pos, n_pos, neg, n_neg), {u64(n_neg), u64(n_pos)});
    }
    sums.add_to(out);
}

// One block, from totals[key][class]. `counters` are those of the same rows.
template <Kind K>
__global__ void __launch_bounds__(FULL_THREADS)
count_by_histogram(const u64* totals, i64 n_keys, Above above, const u64* counters, u64* out) {
    MetricSums<K> sums = {};
    add_keys<u64>(sums, Whole::counted(counters, above), {0, 0}, int(n_keys), [&](int key) {
        return ClassTotals<u64>::load(totals, key);
    });
    sums.add_to(out);
}
