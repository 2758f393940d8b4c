// Counts what a launch asks of global memory, as if there were no cache.
//
// A request is one instruction as a warp executes it: here, each lane's n-th execution of it since
// the warp last met. A request moves each byte once, however many lanes want it, and touches each
// 32-byte sector once. Every atomic counts, and moves its operand.
#pragma once
#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

struct Traffic {  // As launch.py reads it.
    std::uint64_t bytes, sectors, atomics;
};

class TrafficCounter {
    static constexpr std::uintptr_t SECTOR = 32;
    struct Instruction {
        const void* address;
        std::uint32_t executions;  // By the lane that is running.
    };
    struct Touch {
        std::uint64_t request, sector;
        std::uint32_t bytes;  // A bit for each.
    };
    std::vector<Instruction> instructions;
    std::vector<Touch> touches;
    unsigned lane = 0;

public:
    Traffic total = {};

    // A warp's lanes run one after another, each until the warp next meets.
    void note(unsigned thread, const void* instruction, std::uintptr_t address, std::uintptr_t size,
              bool is_atomic) {
        if (thread / 32 != lane / 32) end_requests();
        if (thread != lane) {
            for (Instruction& other : instructions) other.executions = 0;
        }
        lane = thread;
        std::uint64_t i = 0;
        while (i < instructions.size() && instructions[i].address != instruction) ++i;
        if (i == instructions.size()) instructions.push_back({instruction, 0});
        const std::uint64_t request = i << 32 | instructions[i].executions++;
        if (is_atomic) total.bytes += size;
        for (std::uintptr_t at = address, stop = address + size; at < stop;) {
            const std::uintptr_t n_bytes = std::min(stop - at, SECTOR - at % SECTOR);
            const std::uint32_t bytes = std::uint32_t(((1ull << n_bytes) - 1) << at % SECTOR);
            touches.push_back({request, at / SECTOR, is_atomic ? 0 : bytes});
            at += n_bytes;
        }
    }

    void end_requests() {
        const auto place = [](const Touch& touch) { return std::tie(touch.request, touch.sector); };
        std::sort(touches.begin(), touches.end(),
                  [&](const Touch& a, const Touch& b) { return place(a) < place(b); });
        std::uint32_t counted = 0;
        for (std::size_t i = 0; i < touches.size(); ++i) {
            if (i == 0 || place(touches[i]) != place(touches[i - 1])) ++total.sectors, counted = 0;
            total.bytes += __builtin_popcount(touches[i].bytes & ~counted);
            counted |= touches[i].bytes;
        }
        touches.clear();
        instructions.clear();
    }
};
