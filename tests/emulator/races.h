// Finds races in shared and global memory, whatever order the threads happened to run in.
//
// An epoch is the time between two barriers of a block, and blocks run one after another. Two
// threads race if they touch one place, not both reading and not both atomically, in one epoch or
// from different blocks.
#pragma once
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <vector>

using Address = std::uintptr_t;

enum Access { READ, WRITE, ATOMIC };

struct Moment {
    std::uint32_t epoch, block_epoch;  // The second is the first epoch of this block.
    std::uint16_t thread;
};

// What has been done to one place. It starts as zeros, and epochs start at 1.
struct History {
    static constexpr std::uint16_t MANY = 0xffff;
    std::uint32_t epochs[3];  // By kind of access.
    std::uint16_t threads[3];

    // Notes an access, and says whether it races. Each block has shared memory of its own, but in
    // global memory, what an earlier block did stays on record.
    bool races(Access access, Moment now, bool is_global) {
        const auto by_earlier_block = [&](int kind) {
            return is_global && epochs[kind] && epochs[kind] < now.block_epoch;
        };
        for (int kind : {READ, WRITE, ATOMIC}) {
            if (kind == access && kind != WRITE) continue;
            if (by_earlier_block(kind)) return true;
            if (epochs[kind] == now.epoch && threads[kind] != now.thread) return true;
        }
        if (!by_earlier_block(access)) {
            const bool joins = epochs[access] == now.epoch && threads[access] != now.thread;
            threads[access] = joins ? MANY : now.thread;
            epochs[access] = now.epoch;
        }
        return false;
    }
};

// A history for each item of the arrays that a launch may write. Arrays that overlap share theirs.
class GlobalHistories {
    struct Span {
        Address start, stop, item_bytes;
        History* histories;

        Address bytes() const { return ((stop - start) / item_bytes + 1) * sizeof(History); }
    };
    std::vector<Span> spans;

public:
    void clear() {
        for (const Span& span : spans) {
            if (span.histories) munmap(span.histories, span.bytes());
        }
        spans.clear();
    }

    // Before the launch runs.
    void watch(Address start, Address size, Address item_bytes) {
        Span joined = {start, start + size, item_bytes, nullptr};
        for (std::size_t i = spans.size(); i--;) {
            const Span other = spans[i];
            if (other.stop <= start || start + size <= other.start) continue;
            joined = {std::min(joined.start, other.start), std::max(joined.stop, other.stop),
                      std::min(joined.item_bytes, other.item_bytes), nullptr};
            spans.erase(spans.begin() + i);
        }
        spans.push_back(joined);
    }

    bool races(Address address, Address size, Access access, Moment now) {
        for (Span& span : spans) {
            if (address < span.start || address >= span.stop) continue;
            if (!span.histories) {  // It takes memory only where it is touched.
                span.histories = static_cast<History*>(
                    mmap(nullptr, span.bytes(), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
            }
            const Address first = (address - span.start) / span.item_bytes;
            const Address end = std::min(address + size, span.stop) - span.start;
            for (Address i = first; i * span.item_bytes < end; ++i) {
                if (span.histories[i].races(access, now, true)) return true;
            }
        }
        return false;
    }
};
