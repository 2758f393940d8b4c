// Class totals in equal bins of keys.
//
// Each block keeps private counters for the busy pages of bins (see pages.cuh). Rows of any other
// page go straight to global memory.
#include "pages.cuh"

struct Bins {
    u64 low, span;  // The keys from `low` to `low + span` have bins.
    i64 shift, n_bins;
    i64 page_shift;  // A page has 2^page_shift bins; all segments have at most PAGES.
    i64 n_slots;     // The pages that the dynamic shared memory holds.
};

// The row's bin, counted through all segments, or -1.
template <class Bits>
__device__ i64 bin_of(const Rows& rows, const Bins& bins, i64 row) {
    const u64 offset = rows.key<Bits>(row) - bins.low;  // Wraps past the span, below `low`.
    if (offset > bins.span) return -1;
    return rows.segment(row) * bins.n_bins + (bins.shift < 64 ? i64(offset >> bins.shift) : 0);
}

// Adds to out[segment][bin][class]. `Cell` is u32 for counting rows, or else the weights' type.
template <class Bits, class Cell, class Total>
__global__ void __launch_bounds__(FULL_THREADS)
histogram(Rows rows, Bins bins, Total* out, u64* counters) {
    using Key = KeyOf<Bits>;
    constexpr int KEY_WIDTH = 8 * sizeof(Key);
    constexpr bool WEIGHTED = sizeof(Cell) == 8;
    extern __shared__ u64 slots[];
    Cell* const cells = reinterpret_cast<Cell*>(slots);
    const int cell_shift = int(bins.page_shift) + 1;
    const i64 cell_mask = (i64(1) << cell_shift) - 1;

    const Stretch stretch(rows.size);
    const BusyPages pages = find_busy_pages(stretch, int(bins.n_slots), [&](i64 row) {
        return int(bin_of<Bits>(rows, bins, row) >> bins.page_shift);
    });
    const int n_cells = pages.count << cell_shift;
    for (int cell = thread(); cell < n_cells; cell += FULL_THREADS) cells[cell] = 0;
    __syncthreads();

    const auto add = [&](i64 row, auto cell) {
        Cell weight = 1;
        if constexpr (WEIGHTED) weight = reinterpret_cast<const Cell*>(rows.weights)[row];
        const int slot = pages.slot_of_page[int(cell >> cell_shift)];
        if (slot >= 0) {
            atomicAdd(cells + ((slot << cell_shift) + int(cell & cell_mask)), weight);
        } else {
            atomicAdd(out + cell, Total(weight));
        }
    };
    // The usual histogram has one segment, and needs no 64-bit arithmetic for narrow keys.
    const bool usual = rows.n_segments == 1 && bins.n_bins < 1 << 30 && bins.shift < KEY_WIDTH;
    RowCounts row_counts;
    for (i64 start = stretch.start; start < stretch.stop; start += tile_rows()) {
        const Items<Bits> items = read_items<Bits, WEIGHTED>(rows, start, row_counts);
        const u32 counted = items.positive | items.negative;
        if (usual) {
#pragma unroll
            for (int i = 0; i < ROW_ITEMS; ++i) {
                const Key offset = items.keys[i] - Key(bins.low);
                if (!(counted >> i & 1) || offset > Key(bins.span)) continue;
                const u32 bin = u32(offset >> int(bins.shift));
                add(start + items.offset(i), 2 * bin + (items.positive >> i & 1));
            }
            continue;
        }
        for (u32 rest = counted; rest; rest &= rest - 1) {
            const int i = __ffs(int(rest)) - 1;
            const i64 row = start + items.offset(i), bin = bin_of<Bits>(rows, bins, row);
            if (bin >= 0) add(row, 2 * bin + (items.positive >> i & 1));
        }
    }
    row_counts.add_to(counters);
    __syncthreads();

    for (int cell = thread(); cell < n_cells; cell += FULL_THREADS) {
        const i64 page = pages.page_of_slot[cell >> cell_shift];
        const Total total = cells[cell];
        if (total != 0) atomicAdd(out + (page << cell_shift) + (cell & cell_mask), total);
    }
}
