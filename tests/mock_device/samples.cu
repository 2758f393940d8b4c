// Kernels for the tests of the mock device itself.

typedef unsigned u32;
typedef unsigned long long u64;

extern "C" {

// Row k of `out` gets the k-th result, for each of 64 threads.
__global__ void talk(const u32* in, u32* out) {
    const u32 thread = threadIdx.x, value = in[thread], half = thread & 16 ? 0xffff0000 : 0xffff;
    const u32 results[] = {
        __shfl_sync(~0u, value, 7),
        __shfl_up_sync(~0u, value, 3),
        __shfl_down_sync(~0u, value, 3, 8),
        __shfl_xor_sync(~0u, value, 5),
        __ballot_sync(~0u, value & 1),
        __match_any_sync(~0u, value % 5),
        u32(__any_sync(half, thread == 20)),
        u32(__all_sync(half, thread != 40)),
        u32(__syncthreads_count(value & 1)),
    };
    for (int k = 0; k < 9; ++k) out[64 * k + thread] = results[k];
}

// Each block totals its rows in shared memory, and then adds them to global memory.
__global__ void __launch_bounds__(1024) total(const uint4* __restrict__ in, u64* whole, double* real) {
    __shared__ u32 greatest;
    __shared__ u64 sum;
    __shared__ double thirds;
    if (threadIdx.x == 0) greatest = sum = thirds = 0;
    __syncthreads();
    const uint4 four = in[blockIdx.x * blockDim.x + threadIdx.x];
    atomicMax(&greatest, four.w);
    atomicAdd(&sum, u64(four.x) + four.y + four.z + four.w);
    atomicAdd(&thirds, double(four.x) / 3);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(whole, sum), atomicMax(whole + 1, u64(greatest)), atomicAdd(real, thirds);
}

__global__ void twiddle(const u64* in, u64* out) {
    const u64 a = in[threadIdx.x], b = in[63 - threadIdx.x];
    const u64 results[] = {
        u64(__popcll(a)), u64(__clzll(a)),  u64(__ffsll(a)),          __brevll(a),
        __umul64hi(a, b), a / (b >> 40 | 1), u64((long long)a >> b % 64), __byte_perm(a, b, 0x4321),
        u64(__ull2double_rz(a)),
    };
    for (int k = 0; k < 9; ++k) out[64 * k + threadIdx.x] = results[k];
}

// Writes the last of `n_bytes` of dynamic shared memory, after 1 KB of static.
__global__ void reach(int* out, long long n_bytes) {
    __shared__ int fixed[256];
    extern __shared__ char flexible[];
    fixed[threadIdx.x] = 40;
    flexible[n_bytes - 1] = 2;
    __syncthreads();
    *out = fixed[threadIdx.x ^ 1] + flexible[n_bytes - 1];
}

// Keeps over 64 registers, so that a block of 1,024 threads cannot have enough.
__global__ void hoard(volatile double* values) {
    double held[60];
#pragma unroll
    for (int i = 0; i < 60; ++i) held[i] = values[i];
#pragma unroll
    for (int i = 0; i < 60; ++i) values[i] = held[59 - i];
}

__global__ void __launch_bounds__(128) copy_vector(const char* in, long long offset, uint4* out) {
    *out = *reinterpret_cast<const uint4*>(in + offset);
}

__global__ void wait_apart(int* out, long long fault) {
    if (fault && threadIdx.x == 0) {
        __syncthreads();
    } else {
        *out = __shfl_sync(~0u, 1, 0);
    }
}
}
