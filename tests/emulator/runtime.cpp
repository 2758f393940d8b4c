// Runs a kernel's blocks one after another, in a random order, with a block's threads as fibers.
// A fiber runs until it meets a barrier, a vote or a shuffle.
//
// Kernels are compiled with -fsanitize=thread, which makes g++ call a function before each load and
// store. Those functions are defined here, and no sanitizer's library is linked. So every access is
// checked: against the very arrays that the launch was given, and against what other threads have
// done (see races.h). It may be counted too (see traffic.h).

#undef _FORTIFY_SOURCE  // Its longjmp refuses to change stacks.
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "races.h"
#include "traffic.h"

namespace {

constexpr unsigned WARP = 32, MAX_THREADS = 1024;
constexpr Address STACK_BYTES = 65536 + 320;  // A power of two would crowd a few cache sets.
constexpr Address STATIC_SHARED_LIMIT = 48 * 1024, SHARED_ARENA = 1 << 20, GAP = 16 * 1024;

struct Range {
    Address start, size, writable, item_bytes;
};

struct Launch {  // As launch.py fills it in.
    void (*entry)(void**);
    void** arguments;
    const Range* ranges;
    std::uint64_t n_ranges, blocks, threads, dynamic_bytes, shared_limit, seed;
    std::uint64_t first_block;  // The blocks before it are not run.
    std::uint64_t counts_traffic;
};

struct Rendezvous {
    unsigned arrived;
    int line;
};

struct Warp : Rendezvous {
    unsigned round;
    std::uint64_t values[2][WARP];  // Lanes may start a round before others have read the last.
};

struct SharedArray {
    const void* id;  // Null for the dynamic array.
    Address start, size;
};

Launch launch;
std::minstd_rand generator;
char message[256];
jmp_buf launcher, fibers[MAX_THREADS];
char* stacks;
unsigned block, current, n_finished, runnable[MAX_THREADS], n_runnable;
Rendezvous barrier;
Warp warps[MAX_THREADS / WARP];
alignas(16) char shared[SHARED_ARENA];
History histories[SHARED_ARENA];
std::vector<SharedArray> shared_arrays;
Address static_bytes;
std::uint32_t epoch, block_epoch;
GlobalHistories global_histories;
TrafficCounter traffic;

[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...) {
    const int used = snprintf(message, sizeof message, "block %u, thread %u: ", block, current);
    va_list values;
    va_start(values, format);
    vsnprintf(message + used, sizeof message - used, format, values);
    va_end(values);
    _longjmp(launcher, 1);
}

void release_warp(unsigned warp) {
    if (launch.counts_traffic) traffic.end_requests();
    const unsigned random = generator(), start = random >> 8, step = random | 1;
    for (unsigned i = 0; i < WARP; ++i) {
        runnable[n_runnable++] = warp * WARP + (start + i * step) % WARP;
    }
}

void release_block() {
    unsigned order[MAX_THREADS / WARP], n_warps = launch.threads / WARP;
    std::iota(order, order + n_warps, 0);
    std::shuffle(order, order + n_warps, generator);
    for (unsigned i = 0; i < n_warps; ++i) release_warp(order[i]);
    ++epoch;
}

[[noreturn]] void run_next() {
    if (n_runnable) {
        current = runnable[--n_runnable];
        _longjmp(fibers[current], 1);
    }
    if (n_finished == launch.threads) _longjmp(launcher, 1);
    for (unsigned warp = 0; warp < launch.threads / WARP; ++warp) {
        if (warps[warp].arrived) {
            fail("divergent warp: only %u lanes of warp %u reach the vote or shuffle of line %d",
                 warps[warp].arrived, warp, warps[warp].line);
        }
    }
    fail("divergent barrier: only %u threads reach that of line %d", barrier.arrived, barrier.line);
}

__attribute__((noinline)) void yield() {
    if (!_setjmp(fibers[current])) run_next();
}

// Whether this thread is the last of `expected` to arrive.
bool arrive(Rendezvous& meeting, unsigned expected, int line, const char* what) {
    if (meeting.arrived && meeting.line != line) {
        fail("divergent %s: threads wait at lines %d and %d", what, meeting.line, line);
    }
    meeting.line = line;
    meeting.arrived = (meeting.arrived + 1) % expected;
    return meeting.arrived == 0;
}

const std::uint64_t* exchange(unsigned mask, std::uint64_t value, int line) {
    if (mask != 0xffffffffu) fail("only whole warps may vote or shuffle (line %d)", line);
    Warp& warp = warps[current / WARP];
    std::uint64_t* values = warp.values[warp.round % 2];
    values[current % WARP] = value;
    if (arrive(warp, WARP, line, "warp")) {
        ++warp.round;
        release_warp(current / WARP);
    }
    yield();
    return values;
}

// A fiber is made once and serves one thread of every block.
void fiber() {
    if (!_setjmp(fibers[current])) _longjmp(launcher, 1);
    for (;;) {
        launch.entry(launch.arguments);
        ++n_finished;
        yield();
    }
}

void make_fibers() {
    if (!stacks) {
        stacks = static_cast<char*>(mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    }
    for (current = 0; current < MAX_THREADS; ++current) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = {stacks + current * STACK_BYTES, 0, STACK_BYTES};
        makecontext(&context, fiber, 0);
        if (!_setjmp(launcher)) setcontext(&context);
    }
}

void* shared_array(const void* id, Address size) {
    Address end = 0;
    for (const SharedArray& array : shared_arrays) {
        if (array.id == id) return shared + array.start;
        end = array.start + array.size;
    }
    shared_arrays.push_back({id, (end + GAP) / 16 * 16, size});
    if (id) static_bytes += (size + 15) / 16 * 16;
    const Address all_bytes = static_bytes + launch.dynamic_bytes;
    if (static_bytes > STATIC_SHARED_LIMIT || all_bytes > launch.shared_limit) {
        fail("too much shared memory: %zu bytes, of which %zu are static", all_bytes, static_bytes);
    }
    return shared + shared_arrays.back().start;
}

Moment now() { return {epoch, block_epoch, std::uint16_t(current)}; }

void check_shared(Address offset, Address size, Access access) {
    const auto holds = [=](const SharedArray& array) {
        return offset >= array.start && offset + size <= array.start + array.size;
    };
    if (std::none_of(shared_arrays.begin(), shared_arrays.end(), holds)) {
        fail("out of bounds: a %s of %zu bytes of shared memory", access ? "write" : "read", size);
    }
    for (Address place = offset; place < offset + size; place += 4) {
        History& past = histories[place];
        if (past.races(access, now(), false)) {
            fail("missing barrier: two threads race for a place in shared memory");
        }
        if (past.epochs[WRITE] < block_epoch) {
            fail("missing barrier or store: shared memory is read before it is written");
        }
    }
}

void check_global(Address address, Address size, Access access, const void* instruction) {
    const auto allows = [=](const Range& range) {
        const bool within = address >= range.start && address + size <= range.start + range.size;
        return within && (access == READ || range.writable);
    };
    if (std::none_of(launch.ranges, launch.ranges + launch.n_ranges, allows)) {
        fail("out of bounds: a %s of %zu bytes of global memory", access ? "write" : "read", size);
    }
    if (global_histories.races(address, size, access, now())) {
        fail("missing atomic or barrier: two threads race for a place in global memory");
    }
    traffic.total.atomics += access == ATOMIC;
    if (launch.counts_traffic) traffic.note(current, instruction, address, size, access == ATOMIC);
}

// Always inlined, so that the return address is the kernel's own instruction.
__attribute__((always_inline)) inline void check(const void* pointer, Address size, Access access,
                                                 Address alignment) {
    const Address address = reinterpret_cast<Address>(pointer);
    if (address - reinterpret_cast<Address>(stacks) - current * STACK_BYTES < STACK_BYTES) return;
    if (address % alignment) fail("a misaligned access of %zu bytes", size);
    const Address offset = address - reinterpret_cast<Address>(shared);
    if (offset < SHARED_ARENA) return check_shared(offset, size, access);
    check_global(address, size, access, __builtin_return_address(0));
}

}  // namespace

extern "C" {

// Returns null, or what went wrong.
const char* emu_launch(const Launch* given) {
    if (!stacks || message[0]) make_fibers();  // A failure leaves them in the middle of a kernel.
    launch = *given;
    message[0] = 0;
    generator.seed(launch.seed);
    shared_arrays.clear();
    static_bytes = 0;
    traffic = {};
    global_histories.clear();
    for (const Range* range = launch.ranges; range != launch.ranges + launch.n_ranges; ++range) {
        if (range->writable) global_histories.watch(range->start, range->size, range->item_bytes);
    }
    std::vector<unsigned> order(launch.blocks - launch.first_block);
    std::iota(order.begin(), order.end(), launch.first_block);
    std::shuffle(order.begin(), order.end(), generator);
    for (const unsigned next : order) {
        block = next;
        n_finished = n_runnable = barrier.arrived = 0;
        for (Warp& warp : warps) warp.arrived = 0;
        release_block();
        block_epoch = epoch;
        if (!_setjmp(launcher)) run_next();
        if (message[0]) return message;
    }
    traffic.end_requests();
    global_histories.clear();
    return nullptr;
}

unsigned emu_thread() { return current; }
unsigned emu_block() { return block; }
unsigned emu_threads() { return launch.threads; }
unsigned emu_blocks() { return launch.blocks; }

void emu_barrier(int line) {
    if (arrive(barrier, launch.threads, line, "barrier")) release_block();
    yield();
}

bool emu_barrier_or(bool vote, int line) {
    // Threads may reach the next such barrier before others have read this one's result.
    static std::uint32_t epoch_of_a_vote[2];
    const std::uint32_t own_epoch = epoch;
    if (vote) epoch_of_a_vote[own_epoch % 2] = own_epoch;
    emu_barrier(line);
    return epoch_of_a_vote[own_epoch % 2] == own_epoch;
}

unsigned emu_ballot(unsigned mask, bool vote, int line) {
    const std::uint64_t* votes = exchange(mask, vote, line);
    unsigned bits = 0;
    for (unsigned lane = 0; lane < WARP; ++lane) bits |= unsigned(votes[lane]) << lane;
    return bits;
}

unsigned long long emu_shuffle(unsigned mask, unsigned long long value, int source, int line) {
    if (unsigned(source) >= WARP) fail("a shuffle from lane %d (line %d)", source, line);
    return exchange(mask, value, line)[source];
}

void* emu_static_shared(const void* id, unsigned long size) { return shared_array(id, size); }
void* emu_dynamic_shared() { return shared_array(nullptr, launch.dynamic_bytes); }

void emu_check_atomic(void* address, unsigned long size) { check(address, size, ATOMIC, size); }

// A load through the read-only cache, which may not see what the launch writes.
void emu_check_read_only(const void* pointer, unsigned long size) {
    const Address address = reinterpret_cast<Address>(pointer);
    for (const Range* range = launch.ranges; range != launch.ranges + launch.n_ranges; ++range) {
        if (range->writable && address - range->start < range->size) {
            fail("__ldg reads an array that the launch may write");
        }
    }
    check(pointer, size, READ, size);
}

// Of the last launch. Only the atomics are counted unless it asked for all.
const Traffic* emu_traffic() { return &traffic.total; }

#define CHECK_ACCESSES(size, alignment)                                               \
    void __tsan_read##size(void* address) { check(address, size, READ, alignment); } \
    void __tsan_write##size(void* address) { check(address, size, WRITE, alignment); }
CHECK_ACCESSES(1, 1)
CHECK_ACCESSES(2, 2)
CHECK_ACCESSES(4, 4)
CHECK_ACCESSES(8, 8)
CHECK_ACCESSES(16, 8)
void __tsan_read_range(void* address, unsigned long size) { check(address, size, READ, 1); }
void __tsan_write_range(void* address, unsigned long size) { check(address, size, WRITE, 1); }
void __tsan_init() {}

#define REFUSE(handler, what) \
    void __ubsan_handle_##handler() { fail("undefined behaviour: " what); }
REFUSE(add_overflow, "a signed sum overflows")
REFUSE(sub_overflow, "a signed difference overflows")
REFUSE(mul_overflow, "a signed product overflows")
REFUSE(negate_overflow, "a negation overflows")
REFUSE(divrem_overflow, "a division by zero")
REFUSE(shift_out_of_bounds, "a shift out of range")
REFUSE(out_of_bounds, "an index out of bounds")

}  // extern "C"
