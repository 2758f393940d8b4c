"""The cards in the mock machine, with the limits of NVIDIA's programming guide and data sheets."""

from typing import NamedTuple

KB, MB, GB = 2**10, 2**20, 2**30
MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
REGISTERS = 65536
DEFAULT_SHARED_BYTES = 48 * KB


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    resident_threads: int
    """This and the next two are for one multiprocessor."""
    resident_blocks: int
    multiprocessor_shared_bytes: int
    opt_in_shared_bytes: int
    """The most that a block can ask for."""
    cache_bytes: int
    memory_bytes: int
    counts_registers: bool = True
    """Whether ptxas is run to find the registers of each kernel. If not, each has 32."""

    def attributes(self):
        """By the names of ``cupy.cuda.Device.attributes``."""
        return {
            "ComputeCapabilityMajor": self.capability[0],
            "ComputeCapabilityMinor": self.capability[1],
            "L2CacheSize": self.cache_bytes,
            **{f"MaxBlockDim{axis}": most for axis, most in zip("XYZ", MAX_BLOCK, strict=True)},
            **{f"MaxGridDim{axis}": most for axis, most in zip("XYZ", MAX_GRID, strict=True)},
            "MaxBlocksPerMultiprocessor": self.resident_blocks,
            "MaxRegistersPerBlock": REGISTERS,
            "MaxRegistersPerMultiprocessor": REGISTERS,
            "MaxSharedMemoryPerBlock": DEFAULT_SHARED_BYTES,
            "MaxSharedMemoryPerBlockOptin": self.opt_in_shared_bytes,
            "MaxSharedMemoryPerMultiprocessor": self.multiprocessor_shared_bytes,
            "MaxThreadsPerBlock": MAX_THREADS,
            "MaxThreadsPerMultiProcessor": self.resident_threads,
            "MultiProcessorCount": self.multiprocessors,
            "ReservedSharedMemoryPerBlock": KB if self.capability >= (8, 0) else 0,
            "UnifiedAddressing": 1,
            "WarpSize": 32,
        }


# Two of a T4's multiprocessors, so that blocks stride over a few thousand rows.
_SMALL = Card("Mock GPU", (7, 5), 2, 1024, 16, 64 * KB, 64 * KB, 4 * MB, 80 * GB, False)

CARDS = {
    "small": _SMALL,
    "second": _SMALL,
    "t4": Card("Mock T4", (7, 5), 40, 1024, 16, 64 * KB, 64 * KB, 4 * MB, 16 * GB),
    "rtx4090": Card("Mock RTX 4090", (8, 9), 128, 1536, 24, 100 * KB, 99 * KB, 72 * MB, 24 * GB),
    "h100": Card("Mock H100", (9, 0), 132, 2048, 32, 228 * KB, 227 * KB, 50 * MB, 80 * GB),
    # CUDA 13's NVRTC refuses to compile for this one.
    "gtx1080": Card("Mock GTX 1080", (6, 1), 20, 2048, 32, 96 * KB, 48 * KB, 2 * MB, 8 * GB),
}
"""In the order of their device numbers."""
