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
template <class Key>
__device__ i64 bin_of(const Rows& rows, const Bins& bins, i64 row, Key key) {
    const Key offset = key - Key(bins.low);  // Wraps to more than the span for a key below `low`.
    if (offset > Key(bins.span)) return -1;
    const i64 bin = bins.shift < i64(8 * sizeof(Key)) ? i64(offset >> bins.shift) : 0;
    return rows.n_segments == 1 ? bin : rows.segment(row) * bins.n_bins + bin;
}

// Adds to out[segment][bin][class]. `Cell` is u32 for counting rows, or else the weights' type.
template <class Bits, class Cell, class Total>
__global__ void __launch_bounds__(HISTOGRAM_THREADS)
histogram(Rows rows, Bins bins, Total* out, u64* counters) {
    constexpr int UNSEEN = -2, NOT_KEPT = -1;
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
    for (int sample = thread(); sample < n_samples; sample += HISTOGRAM_THREADS) {
        const i64 row = i64(__umul64hi(u64(sample) * 0x9e3779b97f4a7c15ull, u64(rows.size)));
        const i64 bin = bin_of(rows, bins, row, rows.key<Bits>(row));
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

    Tally tally;
    for (i64 tile = blockIdx.x; tile * TILE < rows.size; tile += gridDim.x) {
        const i64 first = tile * TILE + thread();
        const Items<Bits> items = read_items<HISTOGRAM_THREADS, Bits>(rows, first, tally);
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            if (!((items.positive | items.negative) >> i & 1)) continue;
            const i64 row = first + i * HISTOGRAM_THREADS;
            const i64 bin = bin_of(rows, bins, row, items.keys[i]);
            if (bin < 0) continue;
            Cell weight = 1;
            if constexpr (sizeof(Cell) == 8) {
                weight = reinterpret_cast<const Cell*>(rows.weights)[row];
            }
            const i64 cell = 2 * bin + (items.positive >> i & 1);
            const int slot = slot_of_page[int(cell >> cell_shift)];
            if (slot >= 0) {
                atomicAdd(cells + ((slot << cell_shift) + int(cell & cell_mask)), weight);
            } else {
                atomicAdd(out + cell, Total(weight));
            }
        }
    }
    tally.add_to(counters);
    __syncthreads();

    for (int cell = thread(); cell < n_cells; cell += HISTOGRAM_THREADS) {
        const i64 page = page_of_slot[cell >> cell_shift];
        const Total total = cells[cell];
        if (total != 0) atomicAdd(out + (page << cell_shift) + (cell & cell_mask), total);
    }
}
