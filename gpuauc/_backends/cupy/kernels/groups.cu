// Brings keys that spread over the whole range into an order in which the partition can take them.
#include "metric.cuh"
#include "rows.cuh"

// Copies the rows' keys and classes so that those with the same GROUP_BITS top bits lie together,
// and the skipped rows last. Keys that spread over the whole range have no busy pages; after this,
// each block's rows have. `totals` is [group][class], and `filled` has a zero for each group and
// one more.
__global__ void __launch_bounds__(FULL_THREADS)
group_rows(Rows rows, const u32* totals, u32* filled, u32* keys, u8* classes) {
    constexpr int N_GROUPS = 1 << GROUP_BITS, SHIFT = 32 - GROUP_BITS;
    __shared__ u32 staged_keys[FULL_THREADS * ROW_ITEMS];
    __shared__ u8 staged_classes[FULL_THREADS * ROW_ITEMS];
    __shared__ u32 cells[N_GROUPS + 1];   // A group's rows; then where they start in the tile.
    __shared__ u32 shifts[N_GROUPS + 1];  // From a place in the tile to that in the copy.
    __shared__ u32 starts[N_GROUPS + 1];  // In the copy. No register is left to hold one.

    // Thread g looks after group g.
    const bool has_group = thread() <= N_GROUPS;
    ClassTotals<u32> in_group = {};
    if (thread() < N_GROUPS) in_group = ClassTotals<u32>::load(totals, thread());
    const u32 group_start = block_sum(in_group.neg + in_group.pos).before;
    if (has_group) starts[thread()] = group_start;

    RowCounts already_counted;
    const Stretch stretch(rows.size);
    for (i64 start = stretch.start; start < stretch.stop; start += tile_rows()) {
        if (has_group) cells[thread()] = 0;
        __syncthreads();

        const int n_rows = int(lesser<i64>(rows.size - start, tile_rows()));
        const Items<u32> items = read_items<u32>(rows, start, already_counted);
        const u32 counted = items.positive | items.negative;
        const auto group = [&](int i) {
            return counted >> i & 1 ? items.keys[i] >> SHIFT : N_GROUPS;
        };
        u32 ranks[ROW_ITEMS];
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            ranks[i] = items.offset(i) < n_rows ? atomicAdd(cells + group(i), 1u) : 0;
        }
        __syncthreads();

        const u32 count = has_group ? cells[thread()] : 0, first = block_sum(count).before;
        if (count != 0) {
            cells[thread()] = first;
            shifts[thread()] = starts[thread()] + atomicAdd(filled + thread(), count) - first;
        }
        __syncthreads();

#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            if (items.offset(i) >= n_rows) continue;
            const u32 place = cells[group(i)] + ranks[i];
            staged_keys[place] = items.keys[i];
            staged_classes[place] = counted >> i & 1 ? u8(items.positive >> i & 1) : u8(SKIPPED);
        }
        __syncthreads();

        for (int i = thread(); i < n_rows; i += threads()) {
            const u32 key = staged_keys[i];
            const u8 row_class = staged_classes[i];
            const u32 place = shifts[row_class == SKIPPED ? N_GROUPS : key >> SHIFT] + u32(i);
            keys[place] = key;
            classes[place] = row_class;
        }
    }
}
