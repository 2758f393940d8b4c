// Moves rows into their buckets (see buckets.cuh), in no order within a bucket.
//
// A "cell" is a bucket of one of the block's busy pages (see pages.cuh).
#pragma once
#include "buckets.cuh"
#include "pages.cuh"
#include "scan.cuh"
#include "weights.cuh"

// In shared memory a cell's rows and its positives share a u32, so a batch has under 2^16 rows.
constexpr int MOST_BATCH_ROWS = 1 << 15;

// What a word adds to such a u32, and to a cursor.
__device__ inline u32 to_cell(u32 word) { return 1 + (word % 2 << 16); }
__device__ inline u64 to_cursor(u32 n_rows, u32 n_pos) { return u64(n_pos) << 32 | n_rows; }

// Where rows go. `weights` lies beside `words`, and `spilled_weights` beside `spilled`.
template <bool Weighted>
struct Rooms {
    const u32* ends;
    u64* cursors;
    u16* words;
    u64* spilled;
    i64 most_spilled;
    Progress* progress;
    u64 *weights, *spilled_weights, *bucket_weights;  // The last is [bucket][class].

    __device__ void store(u32 place, u16 word, u64 weight) const {
        words[place] = word;
        if (Weighted) weights[place] = weight;
    }

    __device__ void store_or_spill(u32 bucket, u32 place, u16 word, u64 weight) const {
        const u32 end = ends[bucket];
        if (place < end) return store(place, word, weight);
        const u64 entry = atomicAdd(&progress->n_spilled, u64(1));
        if (entry >= u64(most_spilled)) return;  // plan_buckets gives up.
        spilled[entry] = Spilled::packed(place - end, bucket, word);
        if (Weighted) spilled_weights[entry] = weight;
    }
};

// The block turns `n_cells` counts into the sums of those before them. It ends with a barrier.
__device__ void counts_to_starts(u32* cells, int n_cells) {
    const Share share(n_cells);
    u32 own = 0;
#pragma unroll 1
    for (int cell = share.start; cell < share.stop; ++cell) own += cells[cell];
    u32 start = block_sum(own).before;
#pragma unroll 1
    for (int cell = share.start; cell < share.stop; ++cell) {
        const u32 count = cells[cell];
        cells[cell] = start;
        start += count;
    }
    __syncthreads();
}

// A block orders a batch of tiles by bucket in shared memory, so that it takes one global atomic for
// each bucket, and stores a bucket's words together. Rows of other pages are stored one by one.
//
// On the course COUNT_ONLY it stores nothing, and all its rows are one batch.
//
// The `shared_bytes` take 8 for each cell, and then 6 for each row of a batch, or 14 with its
// weight. `n_slots` leaves enough for one tile.
template <bool Weighted>
__device__ __forceinline__ void partition(const Rows& rows, int n_slots, int shared_bytes,
                                          const Rooms<Weighted>& rooms, u64* counters) {
    constexpr u32 NOT_HELD = ~0u;
    extern __shared__ u64 dynamic[];
    __shared__ int last_spill;  // The latest batch in which a run passed the end of its room.
    const u64 course = rooms.progress->course;
    if (course == TOO_SPREAD) return;
    const bool count_only = !Weighted && course == COUNT_ONLY;
    const double scale = Weighted ? rooms.progress->scale : 0;

    if (thread() == 0) last_spill = -1;
    const Stretch stretch(rows.size);
    const BusyPages pages = find_busy_pages(
        stretch, n_slots, [&](i64 row) { return int(rows.key<u32>(row) >> PAGE_SHIFT); });
    const int n_cells = pages.count * PAGE_BUCKETS;
    const int most_held = (shared_bytes - 8 * n_cells) / (Weighted ? 14 : 6);
    const int batch = lesser(most_held, MOST_BATCH_ROWS) / tile_rows() * tile_rows();
    u64* const held_weights = dynamic;
    // A cell's rows; then where they start in `order`; then where they stop.
    u32* const cells = reinterpret_cast<u32*>(dynamic + (Weighted ? batch : 0));
    u32* const shifts = cells + n_cells;  // From a place in `order` to that in `words`.
    u32* const held = shifts + n_cells;   // Each row's cell and word.
    u16* const order = reinterpret_cast<u16*>(held + batch);  // Places in `held`, by cell.

    RowCounts row_counts;
    u32 all_bits = 0;
    u64 high_weight = 0, n_rounded = 0;
    int n_batches = 0;
    for (i64 start = stretch.start; start < stretch.stop; ++n_batches) {
        // When it only counts, the negatives are in `cells` and the positives in `shifts`.
        for (int i = thread(); i < n_cells << count_only; i += threads()) cells[i] = 0;
        __syncthreads();

        int n_held = 0;
        for (; n_held < batch && start < stretch.stop; start += tile_rows()) {
            const Items<u32> items = read_items<u32, Weighted, Weighted>(rows, start, row_counts);
#pragma unroll
            for (int i = 0; i < ROW_ITEMS; ++i) {
                const u32 key = items.keys[i], bucket = key >> LOW_BITS;
                const u32 is_pos = items.positive >> i & 1;
                const u16 word = u16(key << 1 | is_pos);
                const int at = n_held + i * threads() + thread();
                u32 row = NOT_HELD;
                if ((items.positive | items.negative) >> i & 1) {
                    all_bits |= key;
                    u64 weight = 0;
                    if (Weighted) {
                        const WholeWeight whole = whole_weight(weight_of(rows, items.weights[i]),
                                                               scale, start + items.offset(i));
                        held_weights[at] = weight = whole.value;
                        n_rounded += u64(whole.is_rounded) << 32 * is_pos;
                        high_weight += weight >> 32;
                    }
                    const int slot = pages.slot_of_page[key >> PAGE_SHIFT];
                    if (slot >= 0) {
                        const u32 cell = u32(slot) * PAGE_BUCKETS + bucket % PAGE_BUCKETS;
                        atomicAdd((count_only && is_pos ? shifts : cells) + cell,
                                  count_only ? 1 : to_cell(word));
                        row = cell << 16 | word;
                    } else {
                        const u64 place = atomicAdd(rooms.cursors + bucket, to_cursor(1, is_pos));
                        if (!count_only) rooms.store_or_spill(bucket, u32(place), word, weight);
                        if (Weighted) atomicAdd(rooms.bucket_weights + 2 * bucket + is_pos, weight);
                    }
                }
                if (!count_only) held[at] = row;
            }
            if (!count_only) n_held += tile_rows();
        }
        __syncthreads();
        if (count_only) {
            for (int cell = thread(); cell < n_cells; cell += threads()) {
                const u64 added = to_cursor(cells[cell] + shifts[cell], shifts[cell]);
                if (added != 0) atomicAdd(rooms.cursors + pages.bucket<PAGE_BUCKETS>(cell), added);
            }
            break;
        }

        counts_to_starts(cells, n_cells);
#pragma unroll 4
        for (int i = thread(); i < n_held; i += threads()) {
            const u32 row = held[i];
            if (row != NOT_HELD) order[u16(atomicAdd(cells + (row >> 16), to_cell(row)))] = u16(i);
        }
        __syncthreads();

        for (int cell = thread(); cell < n_cells; cell += threads()) {
            const u32 first = cell ? cells[cell - 1] : 0, run = cells[cell] - first;
            if (run == 0) continue;
            const int bucket = pages.bucket<PAGE_BUCKETS>(cell);
            const u32 end = rooms.ends[bucket];
            const u32 place = u32(atomicAdd(rooms.cursors + bucket, to_cursor(u16(run), run >> 16)));
            shifts[cell] = place - u16(first);
            if (place + u16(run) > end) atomicExch(&last_spill, n_batches);
        }
        const int n_ordered = n_cells ? u16(cells[n_cells - 1]) : 0;
        __syncthreads();

        const auto with_row = [&](int i, auto use) {
            const u32 row = held[order[i]];
            const u64 weight = Weighted ? held_weights[order[i]] : 0;
            use(int(row >> 16), shifts[row >> 16] + u32(i), u16(row), weight);
        };
        if (last_spill != n_batches) {
#pragma unroll 4
            for (int i = thread(); i < n_ordered; i += threads()) {
                with_row(i, [&](int, u32 place, u16 word, u64 weight) {
                    rooms.store(place, word, weight);
                });
            }
        } else {
#pragma unroll 1
            for (int i = thread(); i < n_ordered; i += threads()) {
                with_row(i, [&](int cell, u32 place, u16 word, u64 weight) {
                    const u32 bucket = u32(pages.bucket<PAGE_BUCKETS>(cell));
                    rooms.store_or_spill(bucket, place, word, weight);
                });
            }
        }

        if constexpr (Weighted) {
            // Each warp totals the runs in its share of the order, and adds each to its bucket.
            const int length = (n_ordered + threads() - 1) / threads() * WARP;
            const Chunk chunk(n_ordered, length, warp_in_block());
            const auto cell_at = [&](i64 i) { return held[order[i]] >> 16; };
            scan_chunk<u64, 2>(
                chunk,
                [&](i64 i) {
                    const u64 weight = held_weights[order[i]];
                    const u64 pos = held[order[i]] % 2 ? weight : 0;
                    return Item<u64, 2>{{{weight - pos, pos}}, i && cell_at(i) != cell_at(i - 1)};
                },
                [&](i64 i, Item<u64, 2>, Partial<u64, 2> upto) {
                    if (i + 1 < chunk.stop && cell_at(i + 1) == cell_at(i)) return;
                    const int bucket = pages.bucket<PAGE_BUCKETS>(int(cell_at(i)));
                    u64* const totals = rooms.bucket_weights + 2 * bucket;
                    if (upto.sum.of[0] != 0) atomicAdd(totals, upto.sum.of[0]);
                    if (upto.sum.of[1] != 0) atomicAdd(totals + 1, upto.sum.of[1]);
                });
        }
    }

    row_counts.add_to(counters);
    if (count_only) raise_flag(&rooms.progress->rows_have_low_bits, all_bits % BUCKET_KEYS != 0);
    if (Weighted) {
        high_weight = warp_sum(high_weight), n_rounded = warp_sum(n_rounded);
        if (lane() == 0) atomicAdd(&rooms.progress->n_rounded, n_rounded);
        if (lane() == 0) atomicAdd(&rooms.progress->high_weight, high_weight);
    }
}
