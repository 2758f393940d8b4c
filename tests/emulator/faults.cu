// Kernels with the faults that the emulator must catch. Each is sound when `fault` is 0.

using i64 = long long;

__global__ void reverse(int* values, i64 fault) {
    __shared__ int staged[64];
    staged[threadIdx.x] = values[threadIdx.x];
    if (!fault) __syncthreads();
    values[threadIdx.x] = staged[63 - threadIdx.x];
}

// Every place has been written, so only the race itself can give this one away.
__global__ void overwrite(int* values, i64 fault) {
    __shared__ int staged[64];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[63 - threadIdx.x];
    if (!fault) __syncthreads();
    staged[threadIdx.x] = 0;
}

__global__ void leave_early(int*, i64 fault) {
    if (fault && threadIdx.x == 5) return;
    __syncthreads();
}

__global__ void two_barriers(int*, i64 fault) {
    if (fault && threadIdx.x < 32) {
        __syncthreads();
    } else {
        __syncthreads();
    }
}

__global__ void shuffle_apart(int* values, i64 fault) {
    if (!fault || threadIdx.x % 2) values[threadIdx.x] = __shfl_xor_sync(~0u, int(threadIdx.x), 2);
}

__global__ void write_at(int* values, i64 fault) { values[threadIdx.x + fault] = 1; }

__global__ void read_at(int* values, i64 fault) {
    if (threadIdx.x == 0) values[0] = values[63 + fault];
}

__global__ void write_input(const int* values, i64 fault) {
    if (fault) const_cast<int*>(values)[threadIdx.x] = 1;
}

__global__ void misalign(int* values, i64 fault) {
    if (threadIdx.x == 0) *reinterpret_cast<i64*>(values + fault) = 1;
}

__global__ void write_shared_at(int*, i64 fault) {
    extern __shared__ int dynamic[];
    dynamic[threadIdx.x + fault] = 1;
}

__global__ void read_unwritten(int* values, i64 fault) {
    __shared__ int staged[64];
    if (!fault || blockIdx.x == 0) staged[threadIdx.x] = 1;
    if (blockIdx.x == 1) values[threadIdx.x] = staged[threadIdx.x];
}

__global__ void count_in_a_block(int* values, i64 fault) {
    if (fault) {
        values[0] += 1;
    } else {
        atomicAdd(values, 1);
    }
}

// Each thread has a place to itself within its block, as when blocks add up private counters.
__global__ void count_across_blocks(int* values, i64 fault) {
    if (fault && blockIdx.x == 1) {
        values[threadIdx.x] += 1;
    } else {
        atomicAdd(values + threadIdx.x, 1);
    }
}

// A barrier orders global memory within a block, and not between blocks.
__global__ void hand_over(int* values, i64 fault) {
    if (blockIdx.x == 0 && threadIdx.x == 0) values[0] = 1;
    if (fault != 1) __syncthreads();
    if (blockIdx.x == (fault == 2) && threadIdx.x == 40) values[1] = values[0];
}

__global__ void load_four(const unsigned* values, i64 fault) {
    __shared__ unsigned kept[64];
    kept[threadIdx.x] = __ldg(reinterpret_cast<const uint4*>(values + fault)).x;
}

__global__ void load_written(int* values, i64 fault) {
    if (fault) values[threadIdx.x] = __ldg(values + threadIdx.x);
}

// Thread i reads values[i * stride], and lane 0 of each warp adds it up.
__global__ void read_apart(const int* values, i64 stride, int* total) {
    const int theirs = __shfl_sync(~0u, values[threadIdx.x * stride], 1);
    if (threadIdx.x % 32 == 0) atomicAdd(total, theirs);
}

__global__ void overflow(int* values, i64 fault) { values[threadIdx.x] = int(fault) + 0x7fffffff; }

// Each thread records when its turn came.
__global__ void take_turns(int* turns, int* next) {
    turns[blockIdx.x * blockDim.x + threadIdx.x] = atomicAdd(next, 1);
}

__global__ void talk(int* out) {
    const int thread = int(threadIdx.x);
    out[thread] = int(__ballot_sync(~0u, thread % 3 == 0));
    out[64 + thread] = __shfl_sync(~0u, thread, 7);
    out[128 + thread] = __shfl_up_sync(~0u, thread, 4);
    out[192 + thread] = __any_sync(~0u, thread == 40);
}
