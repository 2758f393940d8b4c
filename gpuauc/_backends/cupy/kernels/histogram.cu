// Class totals in equal bins of keys.
//
// 65,536 x 2 counters do not fit in shared memory, and real scores crowd into a few thousand of
// them, where global atomics would queue. So the bins are cut into pages. Each block looks at a
// sample of the rows, and keeps private copies of the first pages that the sample meets, which
// tend to be the busiest. Rows of any other page go straight to global memory: the sample decides
// only the speed.
#include "rows.cuh"

struct Bins {
    u64 low, span;  // The keys from `low` to `low + span` have bins.
    i64 shift, n_bins;
    i64 page_shift;  // A page has 2^page_shift bins; all segments have at most HISTOGRAM_PAGES.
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
__global__ void __launch_bounds__(HISTOGRAM_THREADS)
histogram(Rows rows, Bins bins, Total* out, u64* counters) {
    using Key = KeyOf<Bits>;
    constexpr int UNSEEN = -2, NOT_KEPT = -1, KEY_WIDTH = 8 * sizeof(Key);
    constexpr int TILE = HISTOGRAM_THREADS * ROW_ITEMS;
    extern __shared__ u64 slots[];
    __shared__ int slot_of_page[HISTOGRAM_PAGES];
    __shared__ u16 page_of_slot[HISTOGRAM_PAGES];
    __shared__ int n_seen;
    Cell* const cells = reinterpret_cast<Cell*>(slots);
    const int cell_shift = int(bins.page_shift) + 1;
    const i64 cell_mask = (i64(1) << cell_shift) - 1;

    for (int page = thread(); page < HISTOGRAM_PAGES; page += HISTOGRAM_THREADS) {
        slot_of_page[page] = UNSEEN;
    }
    if (thread() == 0) n_seen = 0;
    __syncthreads();

    // Multiples of the golden ratio spread evenly over the rows, and share no period with them.
    const int n_samples = int(lesser<i64>(rows.size, HISTOGRAM_SAMPLES));
#pragma unroll 1
    for (int sample = thread(); sample < n_samples; sample += HISTOGRAM_THREADS) {
        const i64 row = i64(__umul64hi(u64(sample) * 0x9e3779b97f4a7c15ull, u64(rows.size)));
        const i64 bin = bin_of<Bits>(rows, bins, row);
        if (bin < 0) continue;
        const int page = int(bin >> bins.page_shift);
        if (atomicCAS(slot_of_page + page, UNSEEN, NOT_KEPT) != UNSEEN) continue;
        const int slot = atomicAdd(&n_seen, 1);
        if (slot < bins.n_slots) {
            page_of_slot[slot] = u16(page);
            atomicExch(slot_of_page + page, slot);
        }
    }
    __syncthreads();
    const int n_cells = int(lesser<i64>(n_seen, bins.n_slots) << cell_shift);
    for (int cell = thread(); cell < n_cells; cell += HISTOGRAM_THREADS) cells[cell] = 0;
    __syncthreads();

    const auto add = [&](i64 row, auto cell) {
        Cell weight = 1;
        if constexpr (sizeof(Cell) == 8) weight = reinterpret_cast<const Cell*>(rows.weights)[row];
        const int slot = slot_of_page[int(cell >> cell_shift)];
        if (slot >= 0) {
            atomicAdd(cells + ((slot << cell_shift) + int(cell & cell_mask)), weight);
        } else {
            atomicAdd(out + cell, Total(weight));
        }
    };
    // The usual histogram has one segment, and needs no 64-bit arithmetic for narrow keys.
    const bool usual = rows.n_segments == 1 && bins.n_bins < 1 << 30 && bins.shift < KEY_WIDTH;
    RowCounts row_counts;
    for (i64 tile = blockIdx.x; tile * TILE < rows.size; tile += gridDim.x) {
        const i64 first = tile * TILE + thread();
        const Items<Bits> items = read_items<HISTOGRAM_THREADS, Bits>(rows, first, row_counts);
        const u32 counted = items.positive | items.negative;
        if (usual) {
#pragma unroll
            for (int i = 0; i < ROW_ITEMS; ++i) {
                const Key offset = items.keys[i] - Key(bins.low);
                if (!(counted >> i & 1) || offset > Key(bins.span)) continue;
                const u32 bin = u32(offset >> int(bins.shift));
                add(first + i * HISTOGRAM_THREADS, 2 * bin + (items.positive >> i & 1));
            }
            continue;
        }
        for (u32 rest = counted; rest; rest &= rest - 1) {
            const int i = __ffs(int(rest)) - 1;
            const i64 row = first + i * HISTOGRAM_THREADS, bin = bin_of<Bits>(rows, bins, row);
            if (bin >= 0) add(row, 2 * bin + (items.positive >> i & 1));
        }
    }
    row_counts.add_to(counters);
    __syncthreads();

    for (int cell = thread(); cell < n_cells; cell += HISTOGRAM_THREADS) {
        const i64 page = page_of_slot[cell >> cell_shift];
        const Total total = cells[cell];
        if (total != 0) atomicAdd(out + (page << cell_shift) + (cell & cell_mask), total);
    }
}
