// One-vs-rest counts of a row-major matrix, which is read once and never copied.
//
// Only each row's score for its own class is sorted. A column's distinct keys among those are its
// "edges", and they fall. Every cell of the column is then counted at the first edge that is not
// above it, as either over that edge or tied with it. The positives tie with their own edges, so no
// label need be read beside a cell.
#include "rows.cuh"

// Each row's score in the column that `classes` gives it.
template <class Bits>
__global__ void gather_own_scores(const Bits* scores, const int* classes, i64 n_rows, i64 n_columns,
                                  Bits* own) {
    for (i64 row = first_item(); row < n_rows; row += item_stride()) {
        own[row] = scores[row * n_columns + classes[row]];
    }
}

// Column c has the edges from offsets[c] to offsets[c + 1], as complements, so they rise. It adds to
// counts[edge][whether tied], and to nan_cells[c]. A cell below all its edges is counted nowhere.
// `extremes` are raised to the highest complement of any cell, and to the highest key.
//
// A block takes a strip of WARP columns and some of the rows. Each column keeps its edges and their
// counters in its own bank of shared memory, so a warp's searches never conflict. A column with more
// than `depth` edges works in global memory. A block reads fewer than 2^32 rows.
template <class Bits>
__global__ void __launch_bounds__(COLUMN_THREADS)
count_among_positives(const Bits* scores, Format format, i64 n_rows, i64 n_columns,
                      const KeyOf<Bits>* edges, const i64* offsets, i64 depth, i64 n_shares,
                      u64* counts, u64* nan_cells, u64* extremes) {
    using Key = KeyOf<Bits>;
    constexpr int WARPS = COLUMN_THREADS / WARP, LOADS = 8;
    extern __shared__ u64 dynamic[];
    Key* const own_edges = reinterpret_cast<Key*>(dynamic) + lane();
    u32* const own_counts = reinterpret_cast<u32*>(own_edges - lane() + depth * WARP) + lane();

    const i64 n_strips = (n_columns + WARP - 1) / WARP;
    const i64 column = blockIdx.x % n_strips * WARP + lane(), share = blockIdx.x / n_strips;
    const bool exists = column < n_columns;
    const i64 first_edge = exists ? offsets[column] : 0;
    const int n_edges = exists ? int(offsets[column + 1] - first_edge) : 0;
    const int n_kept = n_edges <= depth ? n_edges : 0, warp = thread() / WARP;
    edges += first_edge, counts += 2 * first_edge;
    // Only the bits of the score's own width mean anything in a complement.
    for (int i = warp; i < n_kept; i += WARPS) {
        own_edges[i * WARP] = Bits(edges[i]);
        own_counts[2 * i * WARP] = own_counts[(2 * i + 1) * WARP] = 0;
    }
    __syncthreads();

    // For a good model, most cells lie below the lowest edge and cost this one comparison.
    const Key last = n_edges ? Bits(edges[n_edges - 1]) : 0;
    const auto edge = [&](int i) { return n_kept ? own_edges[i * WARP] : Key(Bits(edges[i])); };
    u32 n_nans = 0;
    Key least = Bits(~0ull), most = 0;
    const i64 stop = exists ? n_rows * (share + 1) / n_shares : 0;
    for (i64 row = n_rows * share / n_shares + warp * LOADS; row < stop; row += WARPS * LOADS) {
        Key bits[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            bits[i] = row + i < stop ? scores[(row + i) * n_columns + column] : 0;
        }
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            const bool is_nan = format.is_nan(bits[i]);
            const Key falling = Bits(~format.key(bits[i]));
            n_nans += is_nan;
            if (row + i >= stop || is_nan) continue;
            least = lesser(least, falling), most = greater(most, falling);
            if (n_edges == 0 || falling > last) continue;
            int low = 0;
#pragma unroll 1
            for (int high = n_edges - 1; low < high;) {
                const int middle = (low + high) / 2;
                if (edge(middle) < falling) {
                    low = middle + 1;
                } else {
                    high = middle;
                }
            }
            const int cell = 2 * low + (edge(low) == falling);
            if (n_kept) {
                atomicAdd(own_counts + cell * WARP, 1u);
            } else {
                atomicAdd(counts + cell, u64(1));
            }
        }
    }
    if (n_nans != 0) atomicAdd(nan_cells + column, u64(n_nans));
    RowCounts::raise(extremes, most);
    RowCounts::raise(extremes + 1, Bits(~least));
    __syncthreads();

    for (int cell = warp; cell < 2 * n_kept; cell += WARPS) {
        if (own_counts[cell * WARP] != 0) atomicAdd(counts + cell, u64(own_counts[cell * WARP]));
    }
}

// A warp for each column, whose edges have `pos` positives each. It fills the four rows of `totals`:
// positives, negatives, wins and ties; and adds up the positives' precisions in a fixed order.
__global__ void __launch_bounds__(THREADS)
total_columns(const u64* pos, const u64* counts, const i64* offsets, const u64* nan_cells,
              i64 n_rows, i64 n_columns, u64* totals, double* precisions) {
    const i64 column = i64(blockIdx.x) * (THREADS / WARP) + warp_in_block();
    if (column >= n_columns) return;
    u64 n_pos = 0, n_reached = 0, not_won = 0, ties = 0;
    double precision = 0;
    for (i64 first = offsets[column], stop = offsets[column + 1]; first < stop; first += WARP) {
        const i64 i = first + lane();
        const u64 own = i < stop ? pos[i] : 0, tied = i < stop ? counts[2 * i + 1] : 0;
        const u64 tp = n_pos + warp_running_sum(own);
        const u64 reached = n_reached + warp_running_sum(i < stop ? counts[2 * i] + tied : 0);
        not_won += own * (reached - tp);
        ties += own * (tied - own);
        precision += double(tp) / double(reached) * double(own);
        n_pos = __shfl_sync(ALL_LANES, tp, WARP - 1);
        n_reached = __shfl_sync(ALL_LANES, reached, WARP - 1);
    }
    not_won = warp_sum(not_won), ties = warp_sum(ties), precision = warp_sum(precision);
    if (lane() != 0) return;
    const u64 n_neg = u64(n_rows) - nan_cells[column] - n_pos;
    totals[column] = n_pos;
    totals[n_columns + column] = n_neg;
    totals[2 * n_columns + column] = n_pos * n_neg - not_won;
    totals[3 * n_columns + column] = ties;
    precisions[column] = precision;
}
