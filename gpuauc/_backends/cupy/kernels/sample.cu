// What a sample says of the rows: the course to take, and each bucket's room (see buckets.cuh).
#include "buckets.cuh"
#include "pages.cuh"

// Adds to sizes[bucket] one run of SAMPLE_RUN rows, a sector, in each `every` such runs. `every` is
// a power of two, and a tile has at least that many runs. No label is read: a row that is skipped
// only makes a room too large. The dynamic shared memory has a u32 for each bucket of a slot.
__global__ void __launch_bounds__(FULL_THREADS)
sample_buckets(Rows rows, i64 every, i64 n_slots, u32* sizes, Progress* progress) {
    constexpr int LOADS = 4;
    extern __shared__ u32 cells[];
    const Stretch stretch(rows.size);
    const BusyPages pages = find_busy_pages(
        stretch, int(n_slots), [&](i64 row) { return int(rows.key<u32>(row) >> PAGE_SHIFT); });
    const int n_cells = pages.count * PAGE_BUCKETS;
    for (int cell = thread(); cell < n_cells; cell += FULL_THREADS) cells[cell] = 0;
    __syncthreads();

    u32 all_bits = 0;
    const i64 step = FULL_THREADS * every;
    for (i64 first = stretch.start + thread() / SAMPLE_RUN * SAMPLE_RUN * every;
         first < stretch.stop; first += LOADS * step) {
        u32 keys[LOADS], present = 0;
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            const i64 start = first + i * step, run = scrambled(u32(start)) & (every - 1);
            const i64 row = start + run * SAMPLE_RUN + thread() % SAMPLE_RUN;
            keys[i] = row < stretch.stop ? rows.key<u32>(row) : 0;
            present |= u32(row < stretch.stop) << i;
        }
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            if (!(present >> i & 1)) continue;
            all_bits |= keys[i];
            const int slot = pages.slot_of_page[keys[i] >> PAGE_SHIFT];
            const u32 bucket = keys[i] >> LOW_BITS;
            if (slot >= 0) {
                atomicAdd(cells + slot * PAGE_BUCKETS + bucket % PAGE_BUCKETS, 1u);
            } else {
                atomicAdd(sizes + bucket, 1u);
            }
        }
    }
    raise_flag(&progress->sample_has_low_bits, all_bits % BUCKET_KEYS != 0);

    for (int cell = thread(); cell < n_cells; cell += FULL_THREADS) {
        if (cells[cell] != 0) atomicAdd(sizes + pages.bucket<PAGE_BUCKETS>(cell), cells[cell]);
    }
}

// One block. It chooses the course, and turns the sample's sizes in `ends` into rooms. A bucket gets
// the rows that its sample stands for, and of the `slack` a share that grows as the sample's
// standard deviation does. Buckets of a page that the sample missed keep their zeros: no room.
//
// The rows are too spread if more than `missed_share` of them lie outside the `n_slots` busiest
// pages. They may be only counted unless they are `weighted`.
__global__ void __launch_bounds__(FULL_THREADS)
plan_rooms(i64 every, i64 slack, i64 n_slots, double missed_share, i64 weighted, u32* starts,
           u32* ends, u64* cursors, Progress* progress) {
    const OccupiedPages occupied = find_occupied_pages([&](int bucket) { return ends[bucket]; });
    if (!weighted && !progress->sample_has_low_bits) {
        if (thread() == 0) progress->course = COUNT_ONLY;
        return;
    }

    ClassTotals<u64> own = {};  // The sampled rows, and those that a block would not keep.
    for (int i = thread(); i < occupied.count; i += FULL_THREADS) {
        const u32 amount = occupied.amounts[occupied.pages[i]];
        int busier = 0;
#pragma unroll 1
        for (int j = 0; j < occupied.count; ++j) {
            const u32 other = occupied.amounts[occupied.pages[j]];
            busier += other > amount || (other == amount && j < i);
        }
        own += {amount, busier >= n_slots ? amount : 0};
    }
    const ClassTotals<u64> sample = block_totals(own).total;
    if (double(sample.pos) > missed_share * double(sample.neg)) {
        if (thread() == 0) progress->course = TOO_SPREAD;
        return;
    }

    // A bucket's sample in the low half, and that count's square root in the high half.
    const auto size_and_root = [&](int i) {
        const u32 size = i < occupied.n_buckets() ? ends[occupied.bucket(i)] : 0;
        return u64(sqrtf(float(size))) << 32 | size;
    };
    u64 own_roots = 0;
#pragma unroll 1
    for (int i = thread(); i < occupied.n_buckets(); i += FULL_THREADS) {
        own_roots += size_and_root(i) >> 32;
    }
    constexpr int POINT = 20;
    const u64 slack_a_root = u64(slack << POINT) / greater<u64>(block_sum(own_roots).total, 1);
    const auto place = [&](u64 before) {
        return u32(u32(before) * u64(every) + ((before >> 32) * slack_a_root >> POINT));
    };
    u64 done = 0;
#pragma unroll 1
    for (int i = thread(); i - thread() < occupied.n_buckets(); i += FULL_THREADS) {
        __syncthreads();
        const u64 size = size_and_root(i);
        const BlockSum<u64> sum = block_sum(size);
        if (i < occupied.n_buckets()) {
            const int bucket = occupied.bucket(i);
            cursors[bucket] = starts[bucket] = place(done + sum.before);
            ends[bucket] = place(done + sum.before + size);
        }
        done += sum.total;
    }
}
