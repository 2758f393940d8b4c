// Tie tables. The first two kernels are scans (see scan.cuh) that write one entry for each head:
// its falling key (see order.cu), its class totals and its segment. `entry_segments` may be null.
#include "rows.cuh"
#include "scan.cuh"

// From rows in the table's order. `weights` and `segments` may be null.
template <class Key, class Total>
__global__ void __launch_bounds__(THREADS)
total_runs(i64 size, i64 length, Partial<Total, 2>* partials, const Key* falling, const u8* classes,
           const Total* weights, const u32* segments, Key* entry_keys, Total* pos, Total* neg,
           u32* entry_segments) {
    const auto starts_run = [&](i64 i) {
        if (i == 0 || falling[i] != falling[i - 1]) return true;
        return segments && segments[i] != segments[i - 1];
    };
    scan(
        size, length, partials, entry_keys != nullptr,
        [&](i64 i) {
            const Total weight = weights ? weights[i] : 1;
            const Total as_pos = classes[i] == POSITIVE ? weight : 0;
            const Total as_neg = classes[i] == POSITIVE ? 0 : weight;
            return Item<Total, 2>{{{as_neg, as_pos}}, starts_run(i)};
        },
        [&](i64 i, Item<Total, 2>, Partial<Total, 2> upto) {
            if (i + 1 < size && !starts_run(i + 1)) return;
            const i64 entry = upto.heads - 1;
            entry_keys[entry] = falling[i];
            pos[entry] = upto.sum.of[POSITIVE];
            neg[entry] = upto.sum.of[NEGATIVE];
            if (entry_segments) entry_segments[entry] = segments[i];
        });
}

// From totals[segment][key][class] for keys of `width` bits. The empty bins are left out.
template <class Total>
__global__ void __launch_bounds__(THREADS)
list_bins(i64 size, i64 length, Partial<u64, 0>* partials, const Total* totals, i64 width,
          u32* entry_keys, Total* pos, Total* neg, u32* entry_segments) {
    const i64 max_key = (i64(1) << width) - 1;
    const auto bin = [&](i64 i) { return totals + 2 * (i ^ max_key); };
    scan(
        size, length, partials, entry_keys != nullptr,
        [&](i64 i) { return Item<u64, 0>{{}, bin(i)[NEGATIVE] != 0 || bin(i)[POSITIVE] != 0}; },
        [&](i64 i, Item<u64, 0> item, Partial<u64, 0> upto) {
            if (!item.head) return;
            const i64 entry = upto.heads - 1;
            entry_keys[entry] = u32(i & max_key);
            pos[entry] = bin(i)[POSITIVE];
            neg[entry] = bin(i)[NEGATIVE];
            if (entry_segments) entry_segments[entry] = u32(i >> width);
        });
}

// `Out` is `Bits`, but twice as wide for bfloat16, which is the top half of a float32.
template <class Bits, class Out>
__global__ void decode_keys(const KeyOf<Bits>* falling, i64 size, Format format, Out* scores) {
    for (i64 i = first_item(); i < size; i += item_stride()) {
        const Out bits = Bits(format.bits<KeyOf<Bits>>(Bits(~falling[i])));
        scores[i] = Out(bits << 8 * (sizeof(Out) - sizeof(Bits)));
    }
}

__global__ void find_offsets(const u32* entry_segments, i64 size, i64 n_offsets, i64* offsets) {
    for (i64 i = first_item(); i < n_offsets; i += item_stride()) {
        offsets[i] = count_before(entry_segments, size, u32(i), false);
    }
}

// Writes one set of entries into its places among another's, whose keys all differ from its own.
template <class Key>
__global__ void interleave_entries(const Key* keys, const u64* pos, const u64* neg, i64 size,
                                   const Key* other_keys, i64 n_others, Key* out_keys, u64* out_pos,
                                   u64* out_neg) {
    for (i64 i = first_item(); i < size; i += item_stride()) {
        const i64 place = i + count_before(other_keys, n_others, keys[i], false);
        out_keys[place] = keys[i], out_pos[place] = pos[i], out_neg[place] = neg[i];
    }
}
