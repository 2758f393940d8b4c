// After the partition, when each bucket's true size is known: the lists for reduce.cu, and the
// annexes (see buckets.cuh).
#include "buckets.cuh"

// One block lists the buckets that add to the metric, and overwrites `ends` with where each
// bucket's annex starts. `listed` has `capacity` places. `bucket_weights` is [bucket][class], or
// null. On the course COUNT_ONLY each bucket is one entry, and it adds them to `out` at once.
template <Kind K>
__global__ void __launch_bounds__(FULL_THREADS)
plan_buckets(const u64* cursors, const u32* starts, u32* ends, const u64* bucket_weights,
             i64 first_annex, i64 most_spilled, i64 large_rows, i64 capacity, Bucket* listed,
             Bucket* large, Progress* progress, Above above, const u64* counters, u64* out) {
    __shared__ u32 n_listed[4];  // Small, medium and large; and those that want to be in `listed`.
    const u64 course = progress->course;
    if (course == TOO_SPREAD) return;
    if (thread() < 4) n_listed[thread()] = 0;
    const OccupiedPages occupied =
        find_occupied_pages([&](int bucket) { return u32(cursors[bucket] != 0); });
    if (progress->rows_have_low_bits || progress->n_spilled > u64(most_spilled)) {
        if (thread() == 0) progress->course = MISJUDGED;
        return;
    }

    MetricSums<K> sums = {};
    ClassTotals<u64> done = {};
    u32 annex_start = u32(first_annex);
#pragma unroll 1
    for (int i = thread(); i - thread() < occupied.n_buckets(); i += FULL_THREADS) {
        const bool exists = i < occupied.n_buckets();
        const int index = exists ? occupied.bucket(i) : 0;
        const u64 cursor = exists ? cursors[index] : 0;
        const u32 start = exists ? starts[index] : 0, room = exists ? ends[index] - start : 0;
        const u32 size = u32(cursor) - start, n_pos = u32(cursor >> 32);
        ClassTotals<u64> totals = {size - n_pos, n_pos};
        if (bucket_weights && exists) totals = ClassTotals<u64>::load(bucket_weights, index);

        const u32 n_in_room = lesser(size, room);
        const BlockSum<u32> annexes = block_sum(size - n_in_room);
        const BlockSum<ClassTotals<u64>> sum = block_totals(totals);
        Bucket bucket = {done, {size - n_pos, n_pos}, start, n_in_room, annex_start, 0};
        bucket.below += sum.before, bucket.annex_start += annexes.before;
        done += sum.total, annex_start += annexes.total;
        if (course == COUNT_ONLY) {
            sums.add(Whole::counted(counters, above), bucket.below, totals);
            continue;
        }
        if (size > n_in_room) ends[index] = bucket.annex_start;
        if (!sums.takes(totals)) continue;
        const int by_size = size <= SMALL_BUCKET_ROWS ? 0 : size < large_rows ? 1 : 2;
        if (by_size < 2 && atomicAdd(n_listed + 3, 1u) >= capacity) continue;
        const u32 place = atomicAdd(n_listed + by_size, 1u);
        (by_size == 2 ? large : listed)[by_size == 0 ? capacity - 1 - place : place] = bucket;
    }
    sums.add_to(out);
    if (thread() != 0) return;
    if (n_listed[3] > capacity) {
        progress->course = MISJUDGED;
        return;
    }
    progress->totals = done;
    progress->n_small = n_listed[0];
    progress->n_medium = n_listed[1];
    progress->n_large = n_listed[2];
}

// Puts each spilled row in its annex.
template <bool Weighted>
__global__ void place_spilled(const u64* spilled, const u32* annex_starts, const Progress* progress,
                              u16* words, const u64* spilled_weights, u64* weights) {
    if (progress->course != MOVE_ROWS) return;
    for (i64 i = first_item(), size = i64(progress->n_spilled); i < size; i += item_stride()) {
        const Spilled row = {spilled[i]};
        const u32 place = annex_starts[row.bucket()] + row.index();
        words[place] = row.word();
        if (Weighted) weights[place] = spilled_weights[i];
    }
}
