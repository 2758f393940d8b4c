// What translated PTX is written in. The functions are in scheduler.cpp and operations.cpp.
//
// It is read for each of some hundred modules, so it includes no other header.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long s64;
typedef __int128 s128;
typedef float f32;
typedef double f64;

#ifdef __cplusplus
extern "C" {
#else
typedef _Float16 f16;

typedef union {
    u64 u64; u32 u32; u16 u16; u8 u8;
    s64 s64; s32 s32; s16 s16; s8 s8;
    f64 f64; f32 f32; f16 f16;
} Reg;

enum { FE_TONEAREST = 0, FE_DOWNWARD = 0x400, FE_UPWARD = 0x800, FE_TOWARDZERO = 0xc00 };
int fesetround(int mode);

#define UNORDERED(a, b) ((a) != (a) || (b) != (b))
#define isfinite __builtin_isfinite
#define isinf __builtin_isinf
#define isnan __builtin_isnan
#define UNARY(name) f64 name(f64); f32 name##f(f32);
UNARY(ceil) UNARY(cos) UNARY(exp2) UNARY(fabs) UNARY(floor) UNARY(log2)
UNARY(rint) UNARY(sin) UNARY(sqrt) UNARY(tanh) UNARY(trunc)
f64 copysign(f64, f64), fma(f64, f64, f64);
f32 copysignf(f32, f32), fmaf(f32, f32, f32);
#endif

typedef struct {
    u64 start, size;
} Window;

typedef struct {  // As kernels.py fills it in.
    void (*kernel)(const u64 *arguments);
    const u64 *arguments;
    Window device_memory, host_memory;
    u64 workspace;  // For shared memory and the threads' stacks. It lies within host_memory.
    u32 grid[3], block[3], shared_bytes, threads_meet;
} Launch;

typedef struct {
    u32 index[3], lane;
} Thread;

typedef struct {
    u32 lanes;  // Those of the mask that had not ended.
    u64 values[32];
} Exchange;

extern Launch launch;
extern const Thread *running;
extern u32 block_index[3];
extern u64 shared_base;

void fail(const char *why);
u64 in_global(u64 address, u32 n_bytes);
u64 in_shared(u32 offset, u32 n_bytes);
u32 meet_block(u32 vote);  // Gives the sum of the votes.
const Exchange *exchange(u32 mask, u64 value);

enum ShuffleMode { UP, DOWN, BUTTERFLY, INDEX };
int source_lane(enum ShuffleMode mode, u32 operand, u32 limits);  // -1 if out of range.
u32 shuffle(u32 mask, u32 value, int from);
u32 lanes_with(u32 mask, u64 value, u64 sought);

f32 flushed(f32 value);
f64 float_min(f64 a, f64 b);
f64 float_max(f64 a, f64 b);
f32 from_bf16(u16 bits);
u16 to_bf16(f32 value);
f32 narrowed_to_odd(long double value);
u64 clamped(long double value, long double low, long double high, u64 of_nan);
u32 bit_length(u64 value);
u64 reverse_bits(u64 value, u32 width);
u64 extract_bits(u64 value, u8 start, u8 length, u32 width, u32 is_signed);
u64 insert_bits(u64 field, u64 into, u8 start, u8 length);
u32 permute_bytes(u32 low, u32 high, u32 selectors);
u32 apply_truth_table(u32 a, u32 b, u32 c, u8 table);

#ifdef __cplusplus
}
#endif
