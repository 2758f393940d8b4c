// The partition (see partition.cuh) of rows with weights.
#include "partition.cuh"

// One block sets the scale of weights.cuh, from a sample that it adds up in a fixed order.
__global__ void __launch_bounds__(FULL_THREADS) scale_weights(Rows rows, Progress* progress) {
    const int n_samples = int(lesser<i64>(rows.size, WEIGHT_SAMPLES));
    double own = 0;
#pragma unroll 4
    for (int i = thread(); i < n_samples; i += FULL_THREADS) {
        const i64 row = n_samples < rows.size ? sampled_row(i, rows.size) : i;
        const u64 bits = rows.has_narrow_weights() ? reinterpret_cast<const u32*>(rows.weights)[row]
                                                   : rows.weights[row];
        own += bits < rows.weight_format.infinity ? weight_of(rows, bits) : 0;  // Not a bad one.
    }
    const double total = block_sum(own).total * (double(rows.size) / n_samples);
    // It comes to between 2^62 and 2^63, so the true total may be twice as much.
    const i64 exponent = (__double_as_longlong(total) >> FRACTION_BITS) - EXPONENT_BIAS;
    if (thread() == 0) progress->scale = power_of_two(62 - exponent + EXPONENT_BIAS);
}

__global__ void __launch_bounds__(WEIGHTED_THREADS, 1)
partition_weighted_rows(Rows rows, i64 n_slots, i64 shared_bytes, const u32* ends, u64* cursors,
                        u16* words, u64* spilled, i64 most_spilled, Progress* progress,
                        u64* counters, u64* weights, u64* spilled_weights, u64* bucket_weights) {
    const Rooms<true> rooms = {ends,     cursors, words,           spilled,       most_spilled,
                               progress, weights, spilled_weights, bucket_weights};
    partition(rows, int(n_slots), int(shared_bytes), rooms, counters);
}
