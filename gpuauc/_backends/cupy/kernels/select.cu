// Copies the rows of a key range that are not skipped, in their own order. It is a scan whose heads
// are those rows (see scan.cuh).
#include "rows.cuh"
#include "scan.cuh"

// The labels are classes. `weights` and `segments` are null where they are not wanted.
template <class Bits>
__global__ void select_rows(i64 size, i64 length, Partial<u64, 0>* partials, Rows rows, u64 low,
                            u64 high, u8* classes, Bits* scores, u64* weights, int* segments) {
    const u8* const labels = static_cast<const u8*>(rows.labels);
    scan(
        size, length, partials, classes != nullptr,
        [&](i64 row) {
            const u64 key = rows.key<Bits>(row);
            return Item<u64, 0>{{}, labels[row] != SKIPPED && low <= key && key <= high};
        },
        [&](i64 row, Item<u64, 0> item, Partial<u64, 0> upto) {
            if (!item.head) return;
            const i64 place = upto.heads - 1;
            classes[place] = labels[row];
            scores[place] = static_cast<const Bits*>(rows.scores)[row];
            if (weights) weights[place] = rows.weights[row];
            if (segments) segments[place] = rows.segment(row);
        });
}
