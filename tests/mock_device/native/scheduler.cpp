// Runs a grid, block after block. A block's threads are fibers, each of which runs until it must
// wait for others: at a barrier, or at a vote or shuffle of its warp.

#include <link.h>

#include <cstdio>
#include <cstring>

#include "device.h"

Launch launch;
const Thread *running;
u32 block_index[3];
u64 shared_base;

// Saves the registers that a callee must keep on this stack, and takes them from the other.
// swapcontext would do, but its system call costs more than most threads do.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void **own, void *other);
asm(R"(
    .pushsection .text
switch_stack:
    .irp name, rbx, rbp, r12, r13, r14, r15
    push %\name
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp name, r15, r14, r13, r12, rbp, rbx
    pop %\name
    .endr
    ret
    .popsection
)");

namespace {

constexpr u32 WARP = 32, MAX_THREADS = 1024, SAVED_REGISTERS = 6;
constexpr u64 SHARED_BYTES = 256 * 1024;
constexpr u64 STACK_BYTES = 256 * 1024 + 448;  // A power of two would crowd a few cache sets.

struct Warp {
    u32 alive, waiting, masks[WARP];
    u64 offered[WARP];
    // Kept by the lowest lane of each group. Its next group may be formed while a lane of this one
    // has yet to read it, so the scheduler lets every lane that is ready run first.
    Exchange exchanges[WARP];
    const Exchange *results[WARP];
};

Thread threads[MAX_THREADS];
void *stack_tops[MAX_THREADS], *scheduler_top;
Warp warps[MAX_THREADS / WARP];
u32 n_threads, current, n_alive;
u32 ready[MAX_THREADS], n_ready, n_at_barrier, votes, counted_votes;
Window module_memory;
char failure[200];

bool contains(Window window, u64 address) { return address - window.start < window.size; }

// Lets each group of a warp's lanes go on, once all of them have arrived.
void release_lanes(u32 number) {
    Warp &warp = warps[number];
    for (u32 rest = warp.waiting; rest; rest &= rest - 1) {
        const u32 first = __builtin_ctz(rest), group = warp.masks[first] & warp.alive;
        if (group & ~warp.waiting) continue;
        Exchange &met = warp.exchanges[first];
        met.lanes = group;
        std::memcpy(met.values, warp.offered, sizeof met.values);
        for (u32 lane = WARP; lane--;) {
            if (group >> lane & 1) warp.results[lane] = &met, ready[n_ready++] = number * WARP + lane;
        }
        warp.waiting &= ~group;
        rest &= ~group | 1u << first;
    }
}

// Hands over to the next thread that is ready, or else to the scheduler.
void yield(void **own_top) {
    if (!n_ready) return switch_stack(own_top, scheduler_top);
    current = ready[--n_ready];
    running = &threads[current];
    switch_stack(own_top, stack_tops[current]);
}

void run_thread() {
    launch.kernel(launch.arguments);
    warps[current / WARP].alive &= ~(1u << current % WARP);
    --n_alive;
    yield(&stack_tops[current]);
}

// With no meetings, one fiber serves for all the threads.
void run_threads_in_turn() {
    for (current = 0; current < n_threads; ++current) {
        running = &threads[current];
        launch.kernel(launch.arguments);
    }
    switch_stack(&stack_tops[0], scheduler_top);
}

void start_fiber(u32 thread, void (*function)()) {
    void **top = reinterpret_cast<void **>(shared_base + SHARED_BYTES + (thread + 1) * STACK_BYTES);
    top[-2] = reinterpret_cast<void *>(function);  // Where switch_stack returns to.
    stack_tops[thread] = top - 2 - SAVED_REGISTERS;
}

void run_ready_threads() {
    if (n_ready && !*failure) yield(&scheduler_top);
}

void run_block() {
    std::memset(reinterpret_cast<void *>(shared_base), 0xa5, launch.shared_bytes);
    if (!launch.threads_meet) {
        start_fiber(0, run_threads_in_turn);
        return switch_stack(&scheduler_top, stack_tops[0]);
    }
    n_alive = n_threads;
    n_ready = n_at_barrier = votes = 0;
    for (Warp &warp : warps) warp.alive = warp.waiting = 0;
    for (u32 thread = 0; thread < n_threads; ++thread) {
        start_fiber(thread, run_thread);
        warps[thread / WARP].alive |= 1u << thread % WARP;
    }
    while (n_alive && !*failure) {
        // Each warp goes as far as it can alone, which keeps its stacks in the cache.
        for (u32 warp = 0; warp * WARP < n_threads; ++warp) {
            for (u32 lane = WARP; lane--;) {
                if (warps[warp].alive >> lane & 1) ready[n_ready++] = warp * WARP + lane;
            }
            while (n_ready && !*failure) run_ready_threads(), release_lanes(warp);
            if (*failure) return;
        }
        if (n_at_barrier != n_alive) {
            std::snprintf(failure, sizeof failure, "block %u: a deadlock", block_index[0]);
        }
        counted_votes = votes;
        n_at_barrier = votes = 0;
    }
}

// The variables of a module are those of its library.
int find_module(dl_phdr_info *library, size_t, void *) {
    const ElfW(Phdr) *parts = library->dlpi_phdr;
    Window loaded = {library->dlpi_addr, 0};
    for (const auto *part = parts; part < parts + library->dlpi_phnum; ++part) {
        if (part->p_type == PT_LOAD) loaded.size = part->p_vaddr + part->p_memsz;
    }
    if (!contains(loaded, reinterpret_cast<u64>(launch.kernel))) return 0;
    module_memory = loaded;
    return 1;
}

bool in_module(u64 address) {
    if (!module_memory.size) dl_iterate_phdr(find_module, nullptr);
    return contains(module_memory, address);
}

}  // namespace

void fail(const char *why) {
    std::snprintf(failure, sizeof failure, "block %u, thread %u: %s", block_index[0], current, why);
    switch_stack(&stack_tops[0], scheduler_top);
}

u64 in_global(u64 address, u32 n_bytes) {
    if (address & (n_bytes - 1)) fail("a misaligned address");
    if (!contains(launch.device_memory, address) && !contains(launch.host_memory, address) &&
        !in_module(address)) {
        fail("an address outside this device's memory");
    }
    return address;
}

u64 in_shared(u32 offset, u32 n_bytes) {
    if (offset & (n_bytes - 1)) fail("a misaligned address in shared memory");
    if (u64(offset) + n_bytes > launch.shared_bytes) fail("an address outside shared memory");
    return shared_base + offset;
}

u32 meet_block(u32 vote) {
    votes += vote;
    ++n_at_barrier;
    yield(&stack_tops[current]);
    return counted_votes;
}

const Exchange *exchange(u32 mask, u64 value) {
    Warp &warp = warps[current / WARP];
    const u32 lane = current % WARP;
    if (!(mask >> lane & 1)) fail("a lane is missing from its own mask");
    warp.masks[lane] = mask;
    warp.offered[lane] = value;
    warp.waiting |= 1u << lane;
    yield(&stack_tops[current]);
    return warp.results[lane];
}

extern "C" {

extern const u64 workspace_bytes = SHARED_BYTES + MAX_THREADS * STACK_BYTES;

// Gives what went wrong, or nothing.
const char *run_grid(const Launch *given) {
    launch = *given;
    shared_base = launch.workspace;
    module_memory = {};
    *failure = 0;
    const auto [width, height, depth] = launch.block;
    n_threads = width * height * depth;
    for (u32 i = 0; i < n_threads; ++i) {
        threads[i] = {{i % width, i / width % height, i / width / height}, i % WARP};
    }
    auto &[x, y, z] = block_index;
    for (z = 0; z < launch.grid[2]; ++z) {
        for (y = 0; y < launch.grid[1]; ++y) {
            for (x = 0; x < launch.grid[0] && !*failure; ++x) run_block();
        }
    }
    return failure;
}
}
