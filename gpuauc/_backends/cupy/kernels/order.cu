// What goes before and after CuPy's sort. A "falling key" is a key's complement, so that sorting
// puts the highest score first; only the bits of the score's own width mean anything in it.
#include "merge.cuh"
#include "rows.cuh"

// The keys of `a` before each tile of the merge, and before the last one's end.
template <class Key>
__global__ void cut_merge(const Key* a, i64 n_a, const Key* b, i64 n_b, i64* cuts) {
    const i64 size = n_a + n_b, n_cuts = (size + MERGE_TILE - 1) / MERGE_TILE + 1;
    for (i64 i = first_item(); i < n_cuts; i += item_stride()) {
        cuts[i] = merge_path(a, n_a, b, n_b, lesser(i * MERGE_TILE, size));
    }
}

// From each class's rising keys to all rows' falling keys and classes, highest score first.
template <class Key>
__global__ void __launch_bounds__(THREADS)
merge_classes(const Key* pos, i64 n_pos, const Key* neg, i64 n_neg, const i64* cuts, Key* falling,
              u8* classes) {
    __shared__ Key staged[MERGE_TILE];
    __shared__ u32 is_positive[THREADS];  // A bit for each of a thread's keys.
    const i64 size = n_pos + n_neg;
    for (i64 tile = blockIdx.x; tile * MERGE_TILE < size; tile += gridDim.x) {
        Key merged[MERGE_ITEMS] = {};
        u32 mask = 0;
        const MergeTile<Key> keys(pos, neg, size, cuts, tile, staged);
        keys.merge([&](int item, Key key, bool own, i64, i64) {
            merged[item] = key;
            mask |= u32(own) << item;
        });
        __syncthreads();
#pragma unroll
        for (int item = 0; item < MERGE_ITEMS; ++item) {
            staged[thread() * MERGE_ITEMS + item] = merged[item];
        }
        is_positive[thread()] = mask;
        __syncthreads();
        const i64 last = size - 1 - tile * MERGE_TILE;
        for (int i = thread(); i < MERGE_TILE && i <= last; i += THREADS) {
            falling[last - i] = ~staged[i];
            classes[last - i] = is_positive[i / MERGE_ITEMS] >> (i % MERGE_ITEMS) & 1;
        }
        __syncthreads();
    }
}

// A stable merge of sorted pieces of `piece` keys: each key finds its place by searching the other
// pieces. It writes the keys, or else the order, given each piece's order within itself.
template <class Key>
__global__ void merge_pieces(const Key* keys, const i64* orders, i64 size, i64 piece, Key* merged,
                             i64* order) {
    for (i64 i = first_item(); i < size; i += item_stride()) {
        const i64 own = i - i % piece;
        i64 place = i - own;
        for (i64 start = 0; start < size; start += piece) {
            if (start == own) continue;
            place += count_before(keys + start, lesser(piece, size - start), keys[i], start < own);
        }
        if (orders) {
            order[place] = own + orders[i];
        } else {
            merged[place] = keys[i];
        }
    }
}

template <class Bits>
__global__ void gather(const Bits* values, const i64* order, i64 size, Bits* out) {
    for (i64 i = first_item(); i < size; i += item_stride()) out[i] = values[order[i]];
}

template <class Bits>
__global__ void falling_keys(Rows rows, KeyOf<Bits>* falling) {
    for (i64 row = first_item(); row < rows.size; row += item_stride()) {
        falling[row] = ~rows.key<Bits>(row);
    }
}

__global__ void gather_segments(Rows rows, const i64* order, u32* segments) {
    for (i64 i = first_item(); i < rows.size; i += item_stride()) {
        segments[i] = u32(rows.segment(order[i]));
    }
}

// Segment, falling key and class in one word, from the highest bits down. The labels are classes.
template <class Bits, class Packed>
__global__ void pack_rows(Rows rows, Packed* packed) {
    for (i64 row = first_item(); row < rows.size; row += item_stride()) {
        const Packed segment = Packed(rows.segment(row)), falling = Bits(~rows.key<Bits>(row));
        const Packed row_class = static_cast<const u8*>(rows.labels)[row];
        packed[row] = (segment << 8 * sizeof(Bits) | falling) << 1 | row_class;
    }
}

template <class Packed>
__global__ void unpack_rows(const Packed* packed, i64 size, i64 width, u32* falling, u8* classes,
                            u32* segments) {
    for (i64 i = first_item(); i < size; i += item_stride()) {
        falling[i] = u32(packed[i] >> 1);
        classes[i] = packed[i] & 1;
        segments[i] = u32(packed[i] >> 1 >> width);
    }
}
