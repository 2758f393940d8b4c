// A metric of a few tiles of rows, in two launches with no wait between them and no memory to clear.
//
// The first sorts each tile's negatives and its positives. The second looks each row up in every
// tile, so its work grows as the square of the rows.
#include "metric.cuh"
#include "sides.cuh"

constexpr int N_COUNTERS = 7, N_SUM_LIMBS = 9;  // As metric.py has them.

// The block sorts two lists that lie one after the other, each by a bitonic network. Every
// comparison puts the lower key first, so a list need not be padded to a power of two. The caller
// owes a barrier before, and it ends with one.
template <class Key>
__device__ __forceinline__ void sort_both(Key* keys, int n_first, int n_second) {
    const auto step = [](Key* list, int size, int gap, int partner_bits) {
#pragma unroll 1
        for (int pair = thread();; pair += THREADS) {
            const int i = 2 * pair - (pair & (gap - 1)), j = i ^ partner_bits;
            if (i >= size) return;
            if (j >= size) continue;
            const Key a = list[i], b = list[j];
            if (b < a) list[i] = b, list[j] = a;
        }
    };
#pragma unroll 1
    for (int half = 1; half < greater(n_first, n_second); half *= 2) {
#pragma unroll 1
        for (int gap = half; gap > 0; gap /= 2) {
            const int partner_bits = gap == half ? 2 * gap - 1 : gap;
            step(keys, n_first, gap, partner_bits);
            step(keys + n_first, n_second, gap, partner_bits);
            __syncthreads();
        }
    }
}

// A block for each tile. `keys` gets its rising negatives and then its rising positives, and
// tile_counters[tile] its row counts. `out` is cleared for count_batch.
template <class Bits>
__global__ void __launch_bounds__(THREADS)
sort_tiles(Rows rows, KeyOf<Bits>* keys, u64* tile_counters, u64* out) {
    __shared__ KeyOf<Bits> grouped[ROW_TILE];
    __shared__ u64 counters[N_COUNTERS];
    if (thread() < N_COUNTERS) counters[thread()] = 0;
    if (first_item() < N_SUM_LIMBS) out[thread()] = 0;

    RowCounts row_counts;
    const i64 start = i64(blockIdx.x) * ROW_TILE;
    const Items<Bits> items = read_items<Bits>(rows, start, row_counts);
    const Sides sides(items.negative, items.positive);
    sides.place([&](int i, int place) { grouped[place] = items.keys[i]; });
    row_counts.add_to(counters);
    __syncthreads();

    sort_both(grouped, sides.n_first, sides.n_second);
    for (int i = thread(); i < sides.n_first + sides.n_second; i += THREADS) {
        keys[start + i] = grouped[i];
    }
    if (thread() < N_COUNTERS) tile_counters[blockIdx.x * N_COUNTERS + thread()] = counters[thread()];
}

// BATCH_LANES neighbouring lanes take a row, and share the tiles out among them. `counters` gets the
// row counts of all the tiles.
template <Kind K, class Key>
__global__ void __launch_bounds__(THREADS)
count_batch(const Key* keys, const u64* tile_counters, i64 n_tiles, Above above, u64* counters,
            u64* out) {
    __shared__ u64 all_counters[N_COUNTERS];
    if (thread() < N_COUNTERS) {
        u64 total = 0;
#pragma unroll 1
        for (int tile = 0; tile < n_tiles; ++tile) {
            const u64 own = tile_counters[tile * N_COUNTERS + thread()];
            total = thread() < N_COUNTERS - 2 ? total + own : greater(total, own);
        }
        all_counters[thread()] = total;
        if (blockIdx.x == 0) counters[thread()] = total;
    }
    __syncthreads();
    const auto sizes = [&](int tile) {
        const u64* const own = tile_counters + tile * N_COUNTERS;
        return ClassTotals<int>{int(own[1]), int(own[0])};
    };

    MetricSums<K> sums = {};
    constexpr int WARP_ROWS = WARP / BATCH_LANES;
    const int n_places = int(n_tiles) * ROW_TILE, step = int(item_stride()) / BATCH_LANES;
    for (int first = (int(blockIdx.x) * (THREADS / WARP) + warp_in_block()) * WARP_ROWS;
         first < n_places; first += step) {
        const int place = first + lane() / BATCH_LANES, index = place % ROW_TILE;
        const ClassTotals<int> home = sizes(place / ROW_TILE);
        const ClassTotals<u64> own = {index < home.neg,
                                      index >= home.neg && index < home.neg + home.pos};
        if (!__any_sync(ALL_LANES, sums.takes(own))) continue;

        // The rows below it in the low half, and those tied in the high half.
        ClassTotals<u64> found = {};
        const auto look_up = [&](const Key* list, int size) {
            const Key key = keys[place];
            const int below = count_before(list, size, key, false);
            if (below == size || list[below] != key) return u64(below);
            return u64(count_before(list + below, size - below, key, true)) << 32 | u64(below);
        };
#pragma unroll 1
        for (int tile = lane() % BATCH_LANES; tile < n_tiles && sums.takes(own); tile += BATCH_LANES) {
            const ClassTotals<int> size = sizes(tile);
            found.neg += look_up(keys + tile * ROW_TILE, size.neg);
            if (K != PAIRS) found.pos += look_up(keys + tile * ROW_TILE + size.neg, size.pos);
        }
#pragma unroll
        for (int distance = BATCH_LANES / 2; distance > 0; distance /= 2) {
            found.neg += __shfl_xor_sync(ALL_LANES, found.neg, distance);
            if (K != PAIRS) found.pos += __shfl_xor_sync(ALL_LANES, found.pos, distance);
        }
        if (lane() % BATCH_LANES != 0) continue;
        sums.add(Whole::counted(all_counters, above), {u32(found.neg), u32(found.pos)},
                 {found.neg >> 32, found.pos >> 32}, own);
    }
    sums.add_to(out);
}
