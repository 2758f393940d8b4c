// The partition (see partition.cuh) of rows with no weights.
#include "partition.cuh"

__global__ void __launch_bounds__(FULL_THREADS)
partition_rows(Rows rows, i64 n_slots, i64 shared_bytes, const u32* ends, u64* cursors, u16* words,
               u64* spilled, i64 most_spilled, Progress* progress, u64* counters) {
    const Rooms<false> rooms = {ends, cursors, words, spilled, most_spilled, progress};
    partition(rows, int(n_slots), int(shared_bytes), rooms, counters);
}
