// Moves rows into their buckets (see buckets.cuh), in no order within a bucket.
#include "buckets.cuh"
#include "pages.cuh"

constexpr int PAGE_BUCKETS = N_BUCKETS / PAGES, PAGE_SHIFT = 21;
static_assert(PAGES == 1 << (32 - PAGE_SHIFT), "a key's top bits are its page");

// For the host, which decides whether the rows need group_rows.
__global__ void sample_pages(Rows rows, i64 n_samples, u16* pages) {
    for (i64 i = first_item(); i < n_samples; i += item_stride()) {
        pages[i] = u16(rows.key<u32>(sampled_row(int(i), rows.size)) >> PAGE_SHIFT);
    }
}

// One block. From totals[bucket][class], it points the cursor of each bucket that has rows at its
// first word, and lists the buckets. `listed` has `capacity` places.
__global__ void __launch_bounds__(FULL_THREADS)
plan_buckets(const u32* totals, i64 large_rows, i64 capacity, u32* cursors, Bucket* listed,
             Bucket* large, BucketCounts* counts) {
    __shared__ BucketCounts found;
    if (thread() == 0) found = {};
    const Share share(N_BUCKETS);
    ClassTotals<u32> own = {};
#pragma unroll 8
    for (int i = share.start; i < share.stop; ++i) own += ClassTotals<u32>::load(totals, i);
    ClassTotals<u32> below = block_totals(own).before;
    const int stop = own.neg || own.pos ? share.stop : share.start;
    for (int i = share.start; i < stop; ++i) {
        const Bucket bucket = {below, ClassTotals<u32>::load(totals, i)};
        below += bucket.rows;
        if (bucket.size() != 0) cursors[i] = bucket.start();
        if (bucket.rows.pos == 0) continue;
        if (bucket.size() <= SMALL_BUCKET_ROWS) {
            listed[capacity - 1 - atomicAdd(&found.small, 1u)] = bucket;
        } else if (bucket.size() < large_rows) {
            listed[atomicAdd(&found.medium, 1u)] = bucket;
        } else {
            large[atomicAdd(&found.large, 1u)] = bucket;
        }
    }
    __syncthreads();
    if (thread() == 0) *counts = found;
}

// The block turns `n_cells` counts into the sums of those before them. It ends with a barrier.
__device__ void counts_to_starts(u32* cells, int n_cells) {
    const Share share(n_cells);
    u32 own = 0;
    for (int cell = share.start; cell < share.stop; ++cell) own += cells[cell];
    u32 start = block_sum(own).before;
    for (int cell = share.start; cell < share.stop; ++cell) {
        const u32 count = cells[cell];
        cells[cell] = start;
        start += count;
    }
    __syncthreads();
}

// Writes each row's word at its bucket's cursor. A block orders a batch of tiles by bucket in
// shared memory, so that it takes one global atomic for each bucket, and stores a bucket's words
// together. A "cell" is a bucket of one of its busy pages. Rows of other pages are stored one by
// one.
//
// The `room` bytes of dynamic shared memory take 8 for each cell, and then 6 for each row of a
// batch. `n_slots` leaves enough for one tile.
__global__ void __launch_bounds__(FULL_THREADS)
partition_rows(Rows rows, i64 n_slots, i64 room, u32* cursors, u16* words) {
    constexpr u32 NOT_HELD = ~0u;
    extern __shared__ u32 dynamic[];
    const Stretch stretch(rows.size);
    const BusyPages pages = find_busy_pages(
        stretch, int(n_slots), [&](i64 row) { return int(rows.key<u32>(row) >> PAGE_SHIFT); });
    const int n_cells = pages.count * PAGE_BUCKETS;
    const int batch = lesser((int(room) - 8 * n_cells) / 6, 1 << 16) / tile_rows() * tile_rows();
    u32* const cells = dynamic;           // Its rows; then where they start in `order`; then stop.
    u32* const shifts = cells + n_cells;  // From a place in `order` to that in `words`.
    u32* const held = shifts + n_cells;   // Each row's cell and word.
    u16* const order = reinterpret_cast<u16*>(held + batch);  // Places in `held`, by cell.

    RowCounts already_counted;
    for (i64 start = stretch.start; start < stretch.stop; start += batch) {
        for (int cell = thread(); cell < n_cells; cell += threads()) cells[cell] = 0;
        __syncthreads();

        int n_held = 0;
        for (; n_held < batch && start + n_held < stretch.stop; n_held += tile_rows()) {
            const Items<u32> items = read_items<u32>(rows, start + n_held, already_counted);
#pragma unroll
            for (int i = 0; i < ROW_ITEMS; ++i) {
                const u32 key = items.keys[i], bucket = key >> LOW_BITS;
                const u16 word = u16(key << 1 | (items.positive >> i & 1));
                u32 row = NOT_HELD;
                if ((items.positive | items.negative) >> i & 1) {
                    const int slot = pages.slot_of_page[key >> PAGE_SHIFT];
                    if (slot >= 0) {
                        const u32 cell = u32(slot) * PAGE_BUCKETS + bucket % PAGE_BUCKETS;
                        atomicAdd(cells + cell, 1u);
                        row = cell << 16 | word;
                    } else {
                        words[atomicAdd(cursors + bucket, 1u)] = word;
                    }
                }
                held[n_held + i * threads() + thread()] = row;
            }
        }
        __syncthreads();

        counts_to_starts(cells, n_cells);
#pragma unroll 4
        for (int i = thread(); i < n_held; i += threads()) {
            const u32 row = held[i];
            if (row != NOT_HELD) order[atomicAdd(cells + (row >> 16), 1u)] = u16(i);
        }
        __syncthreads();

        for (int cell = thread(); cell < n_cells; cell += threads()) {
            const u32 first = cell ? cells[cell - 1] : 0, count = cells[cell] - first;
            const int page = pages.page_of_slot[cell / PAGE_BUCKETS];
            u32* const cursor = cursors + page * PAGE_BUCKETS + cell % PAGE_BUCKETS;
            if (count != 0) shifts[cell] = atomicAdd(cursor, count) - first;
        }
        const int n_ordered = n_cells ? int(cells[n_cells - 1]) : 0;
        __syncthreads();

#pragma unroll 4
        for (int i = thread(); i < n_ordered; i += threads()) {
            const u32 row = held[order[i]];
            words[shifts[row >> 16] + u32(i)] = u16(row);
        }
    }
}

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

    // Thread g looks after group g.
    const bool has_group = thread() <= N_GROUPS;
    ClassTotals<u32> in_group = {};
    if (thread() < N_GROUPS) in_group = ClassTotals<u32>::load(totals, thread());
    const u32 group_start = block_sum(in_group.neg + in_group.pos).before;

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
            shifts[thread()] = group_start + atomicAdd(filled + thread(), count) - first;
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
