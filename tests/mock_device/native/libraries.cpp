// The two pieces of NVIDIA's libraries that need C++: Thrust's sorts, and the occupancy calculator.

#include <cuda_occupancy.h>

#include <new>
#include <stdexcept>
#include <vector>

#include "device.h"

using Shape = const std::vector<long> &;

extern "C" {

// Set by sorts.py. It gives CUDA's status, and `order` is null for a plain sort.
int (*sort_in_python)(int dtype, void *keys, void *order, const long *shape, int ndim, long stream,
                      void *allocator);

// These two have the parameters of those in CuPy's cupy_thrust.cu, and fail as they do.
void thrust_argsort(int dtype, void *order, void *keys, void *, Shape shape, long stream,
                    void *allocator) {
    const int status = sort_in_python(dtype, keys, order, shape.data(), shape.size(), stream, allocator);
    if (status == 2) throw std::bad_alloc();
    if (status) throw std::runtime_error("the mock device's sort failed");
}

void thrust_sort(int dtype, void *keys, void *, Shape shape, long stream, void *allocator) {
    thrust_argsort(dtype, nullptr, keys, nullptr, shape, stream, allocator);
}

int resident_blocks(int major, int minor, int resident_threads, int multiprocessor_shared_bytes,
                    int opt_in_shared_bytes, int registers, int static_bytes, int most_dynamic_bytes,
                    int threads, int dynamic_bytes) {
    cudaOccDeviceProp card;
    card.computeMajor = major;
    card.computeMinor = minor;
    card.maxThreadsPerBlock = 1024;
    card.maxThreadsPerMultiprocessor = resident_threads;
    card.regsPerBlock = card.regsPerMultiprocessor = 65536;
    card.warpSize = 32;
    card.numSms = 1;
    card.sharedMemPerBlock = 48 * 1024;
    card.sharedMemPerMultiprocessor = multiprocessor_shared_bytes;
    card.sharedMemPerBlockOptin = opt_in_shared_bytes;
    card.reservedSharedMemPerBlock = major >= 8 ? 1024 : 0;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024;
    kernel.numRegs = registers;
    kernel.sharedSizeBytes = static_bytes;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = most_dynamic_bytes;
    kernel.numBlockBarriers = 1;
    const cudaOccDeviceState state;
    cudaOccResult found;
    const auto status =
        cudaOccMaxActiveBlocksPerMultiprocessor(&found, &card, &kernel, &state, threads, dynamic_bytes);
    return status == CUDA_OCC_SUCCESS ? found.activeBlocksPerMultiprocessor : -1;
}

// What every call becomes once Python is shutting down.
int succeed() { return 0; }
}
