// The part of CUDA C++ that the kernels use, for g++. runtime.cpp implements the emu_ functions.
#pragma once

#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define threadIdx (emu::Index{emu_thread()})
#define blockIdx (emu::Index{emu_block()})
#define blockDim (emu::Index{emu_threads()})
#define gridDim (emu::Index{emu_blocks()})

// Memory accesses in such a function are not checked.
#define EMU_UNCHECKED __attribute__((no_sanitize("thread")))

extern "C" {
__attribute__((const)) unsigned emu_thread();
__attribute__((const)) unsigned emu_block();
__attribute__((const)) unsigned emu_threads();
__attribute__((const)) unsigned emu_blocks();
void emu_barrier(int line);
bool emu_barrier_or(bool vote, int line);
unsigned emu_ballot(unsigned mask, bool vote, int line);
unsigned long long emu_shuffle(unsigned mask, unsigned long long value, int source, int line);
// The build turns each __shared__ declaration into one of these calls.
void* emu_static_shared(const void* id, unsigned long size);
void* emu_dynamic_shared();
void emu_check_atomic(void* address, unsigned long size);
void emu_check_read_only(const void* address, unsigned long size);
}

namespace emu {

struct Index {
    unsigned x;
};

template <class T>
T shuffle(unsigned mask, T value, int source, int line) {
    static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
    using Bits = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
    const Bits theirs = Bits(emu_shuffle(mask, __builtin_bit_cast(Bits, value), source, line));
    return __builtin_bit_cast(T, theirs);
}

template <class T, class Update>
EMU_UNCHECKED T atomic(T* address, Update update) {
    emu_check_atomic(address, sizeof(T));
    const T old = *address;
    *address = update(old);
    return old;
}

// A parameter as launch.py reads it: its kind as NumPy has it, 'r' or 'w' for a pointer through
// which the kernel reads or may write, and the size of the value or of the item pointed to.
struct Parameter {
    int kind, access, size;
};

template <class T>
constexpr Parameter describe() {
    using Item = std::remove_pointer_t<T>;
    const int kind = std::is_class_v<Item>            ? 'V'
                     : std::is_floating_point_v<Item> ? 'f'
                     : std::is_signed_v<Item>         ? 'i'
                                                      : 'u';
    return {kind, !std::is_pointer_v<T> ? 0 : std::is_const_v<Item> ? 'r' : 'w', sizeof(Item)};
}

template <class... Parameters>
const Parameter* signature(void (*)(Parameters...)) {
    static constexpr Parameter all[] = {describe<Parameters>()..., {}};
    return all;
}

template <class... Parameters, std::size_t... I>
EMU_UNCHECKED void unpack(void (*kernel)(Parameters...), void** values, std::index_sequence<I...>) {
    kernel(*static_cast<Parameters*>(values[I])...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
    unpack(kernel, arguments, std::index_sequence_for<Parameters...>());
}

}  // namespace emu

#define EMU_EXPORT(number, ...)                                                           \
    extern "C" void emu_entry_##number(void** values) { emu::call(__VA_ARGS__, values); } \
    extern "C" const void* emu_signature_##number() { return emu::signature(__VA_ARGS__); }

inline void __syncthreads(int line = __builtin_LINE()) { emu_barrier(line); }

inline int __syncthreads_or(bool vote, int line = __builtin_LINE()) {
    return emu_barrier_or(vote, line);
}

inline unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
    return emu_ballot(mask, vote, line);
}

inline int __any_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
    return emu_ballot(mask, vote, line) != 0;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int line = __builtin_LINE()) {
    return emu::shuffle(mask, value, source, line);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped, int line = __builtin_LINE()) {
    return emu::shuffle(mask, value, int(emu_thread() % 32) ^ flipped, line);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, int line = __builtin_LINE()) {
    const int lane = int(emu_thread() % 32);
    return emu::shuffle(mask, value, lane < distance ? lane : lane - distance, line);
}

// Only the overloads that CUDA has: there is no atomicAdd of long long, for one.
#define EMU_ATOMIC(name, T, result)                                                  \
    inline T name(T* address, T value) {                                             \
        return emu::atomic(address, [=]([[maybe_unused]] T old) { return result; }); \
    }
EMU_ATOMIC(atomicAdd, int, old + value)
EMU_ATOMIC(atomicAdd, unsigned, old + value)
EMU_ATOMIC(atomicAdd, unsigned long long, old + value)
EMU_ATOMIC(atomicAdd, double, old + value)
EMU_ATOMIC(atomicMax, unsigned long long, old < value ? value : old)
EMU_ATOMIC(atomicMin, int, value < old ? value : old)
EMU_ATOMIC(atomicMin, long long, value < old ? value : old)
EMU_ATOMIC(atomicExch, int, value)

inline int atomicCAS(int* address, int expected, int value) {
    return emu::atomic(address, [=](int old) { return old == expected ? value : old; });
}

struct alignas(8) uint2 {
    unsigned x, y;
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

// One access, as it is on a GPU. g++ might split a plain load of a struct.
template <class T>
EMU_UNCHECKED T __ldg(const T* address) {
    emu_check_read_only(address, sizeof(T));
    return *address;
}

inline double rint(double value) { return __builtin_rint(value); }
inline float sqrtf(float value) { return __builtin_sqrtf(value); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(unsigned(bits)) : 32; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return static_cast<unsigned long long>(static_cast<unsigned __int128>(a) * b >> 64);
}
