// Rows to classes, to the bare keys of each class, or to copies of some ranges of keys. Blocks take
// tiles in turn.
#include "sides.cuh"

template <class Bits>
__global__ void __launch_bounds__(THREADS, 3) classify(Rows rows, u8* classes, u64* counters) {
    RowCounts row_counts;
    for (i64 tile = blockIdx.x; tile * ROW_TILE < rows.size; tile += gridDim.x) {
        const Items<Bits> items = read_items<Bits, true>(rows, tile * ROW_TILE, row_counts);
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            const i64 row = tile * ROW_TILE + items.offset(i);
            const u8 other = items.negative >> i & 1 ? NEGATIVE : SKIPPED;
            if (row < rows.size) classes[row] = items.positive >> i & 1 ? POSITIVE : other;
        }
    }
    row_counts.add_to(counters);
}

// The negatives' keys fill `keys` from its start and the positives' from its end, in any order.
// `filled` counts both, by class, from zero.
template <class Bits>
__global__ void __launch_bounds__(THREADS)
split_by_class(Rows rows, KeyOf<Bits>* keys, u64* filled, u64* counters) {
    __shared__ KeyOf<Bits> grouped[ROW_TILE];
    RowCounts row_counts;
    for (i64 tile = blockIdx.x; tile * ROW_TILE < rows.size; tile += gridDim.x) {
        const Items<Bits> items = read_items<Bits>(rows, tile * ROW_TILE, row_counts);
        const Sides sides(items.negative, items.positive);
        sides.place([&](int i, int place) { grouped[place] = items.keys[i]; });
        sides.append(filled, [&](int place, bool is_pos, i64 index) {
            keys[is_pos ? rows.size - 1 - index : index] = grouped[place];
        });
    }
    row_counts.add_to(counters);
}

// Copies the scores and classes of some rows into two lists, in any order. `edges` are the rising
// keys at which the choice changes: from edge i on, rows go to list choices[i] - 1, or with a 0
// nowhere. So do those below the first edge. `filled` counts the rows of both lists, from zero.
template <class Bits>
__global__ void __launch_bounds__(THREADS, 2)
pick_rows(Rows rows, const Bits* edges, const u8* choices, i64 n_edges, u64* filled,
          Bits* first_scores, u8* first_classes, Bits* second_scores, u8* second_classes) {
    __shared__ Bits scores[ROW_TILE];
    __shared__ u8 classes[ROW_TILE];
    // Most rows lie outside all the chosen ranges, and need no search.
    const Bits low = edges[0], high = choices[n_edges - 1] ? ~Bits(0) : edges[n_edges - 1] - 1;
    RowCounts already_counted;
    for (i64 tile = blockIdx.x; tile * ROW_TILE < rows.size; tile += gridDim.x) {
        const Items<Bits> items = read_items<Bits>(rows, tile * ROW_TILE, already_counted);
        u32 first = 0, second = 0;
#pragma unroll
        for (int i = 0; i < ROW_ITEMS; ++i) {
            const Bits key = items.keys[i];
            if (key < low || key > high || !((items.positive | items.negative) >> i & 1)) continue;
            const u8 choice = choices[count_before(edges, int(n_edges), key, true) - 1];
            first |= u32(choice == 1) << i, second |= u32(choice == 2) << i;
        }
        const Sides sides(first, second);
        sides.place([&](int i, int place) {
            scores[place] = rows.score_format.bits(items.keys[i]);
            classes[place] = items.positive >> i & 1;
        });
        sides.append(filled, [&](int place, bool is_second, i64 index) {
            (is_second ? second_scores : first_scores)[index] = scores[place];
            (is_second ? second_classes : first_classes)[index] = classes[place];
        });
    }
}
