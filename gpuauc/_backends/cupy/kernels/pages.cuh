// Which bins of keys a block keeps in shared memory.
//
// Counters for all the bins do not fit there, and real scores crowd into a few thousand bins, where
// global atomics would queue. So the bins are cut into at most PAGES pages. A block looks at a
// sample of its own rows, and gives its slots to the first pages that the sample meets, which tend
// to be the busiest. The sample decides only the speed.
#pragma once
#include "rows.cuh"

// Multiples of the golden ratio spread evenly over `size` rows, and share no period with them.
__device__ inline i64 sampled_row(int sample, i64 size) {
    return i64(__umul64hi(u64(sample) * 0x9e3779b97f4a7c15ull, u64(size)));
}

struct BusyPages {
    const int* slot_of_page;  // Negative for a page that has none.
    const u16* page_of_slot;
    int count;

    // The bin that a block's `cell` counts, where each slot has a cell for each of a page's bins.
    template <int PAGE_BINS>
    __device__ int bucket(int cell) const {
        return page_of_slot[cell / PAGE_BINS] * PAGE_BINS + cell % PAGE_BINS;
    }
};

// The block calls this once. page_of(row) is negative for a row in no bin.
template <class PageOf>
__device__ __forceinline__ BusyPages find_busy_pages(Stretch stretch, int n_slots, PageOf page_of) {
    constexpr int UNSEEN = -2, NOT_KEPT = -1;
    __shared__ int slot_of_page[PAGES];
    __shared__ u16 page_of_slot[PAGES];
    __shared__ int n_seen;
    for (int page = thread(); page < PAGES; page += threads()) slot_of_page[page] = UNSEEN;
    if (thread() == 0) n_seen = 0;
    __syncthreads();

    const i64 size = stretch.stop - stretch.start;
    const i64 wanted = greater<i64>(lesser<i64>(size / ROWS_A_SAMPLE, MOST_SAMPLES), threads());
    const int n_samples = int(lesser(wanted, size));
#pragma unroll 1
    for (int sample = thread(); sample < n_samples; sample += threads()) {
        const int page = page_of(stretch.start + sampled_row(sample, size));
        if (page < 0 || atomicCAS(slot_of_page + page, UNSEEN, NOT_KEPT) != UNSEEN) continue;
        const int slot = atomicAdd(&n_seen, 1);
        if (slot < n_slots) {
            page_of_slot[slot] = u16(page);
            atomicExch(slot_of_page + page, slot);
        }
    }
    __syncthreads();
    return {slot_of_page, page_of_slot, lesser(n_seen, n_slots)};
}
