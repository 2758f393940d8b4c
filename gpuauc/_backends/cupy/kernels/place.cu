// Where each row stands among the other class.
#include "rows.cuh"
#include "search.cuh"

// `pos` and `neg` are each class's rising keys.
template <class Bits>
__global__ void __launch_bounds__(THREADS)
place_rows(Rows rows, const u8* classes, const KeyOf<Bits>* pos, i64 n_pos, const KeyOf<Bits>* neg,
           i64 n_neg, i64* doubled) {
    using Key = KeyOf<Bits>;
    constexpr int CAPACITY = SPLITTER_BYTES / sizeof(Key) / 2;
    __shared__ Key splitters[2 * CAPACITY];
    const Searcher<Key> positives(pos, n_pos, splitters, CAPACITY);
    const Searcher<Key> negatives(neg, n_neg, splitters + CAPACITY, CAPACITY);
    __syncthreads();
    for (i64 row = first_item(); row < rows.size; row += item_stride()) {
        Rank rank = {0, 0};
        if (classes[row] != SKIPPED) {
            const Searcher<Key> others = classes[row] == POSITIVE ? negatives : positives;
            rank = others.rank(rows.key<Bits>(row));
        }
        doubled[row] = rank.below + rank.not_above;
    }
}
