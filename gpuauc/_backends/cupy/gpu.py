"""CuPy's side of a kernel: arrays for it, its launch, and the limits of the device."""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuauc._backends.cupy.source import OPTIONS, kernel_sources
from gpuauc._backends.cupy.tuning import THREADS, Limits
from gpuauc._inputs.dtypes import Array


class Hardware(NamedTuple):
    multiprocessors: int
    resident_threads: int
    """For each multiprocessor."""
    shared_bytes: int
    """The most shared memory that a block can ask for."""


class Gpu:
    """Whichever device is current, on its current stream."""

    def __init__(self, cupy: Any, limits: Limits | None = None) -> None:
        self.cupy = cupy
        self.limits = limits or Limits()
        self._hardware: dict[int, Hardware] = {}
        self._kernels: dict[tuple[int, str], Any] = {}

    def empty(self, size: int, dtype: Any) -> Array:
        return self.cupy.empty(size, dtype)

    def zeros(self, size: int, dtype: Any) -> Array:
        return self.cupy.zeros(size, dtype)

    def launch(
        self,
        kernel: str,
        n_blocks: int,
        *arguments: Any,
        threads: int = THREADS,
        shared_bytes: int = 0,
        most_shared_bytes: int = 0,
    ) -> None:
        """Launch a kernel such as ``"classify<u32>"``, which is compiled on its first use.

        CuPy checks no argument. An int goes as ``i64``, a float as ``double``, None as a null
        pointer, and an array as its address whatever its strides. `most_shared_bytes` bounds the
        dynamic `shared_bytes` of all of this kernel's launches.
        """
        if not n_blocks:  # CuPy would run one.
            return
        key = (self.cupy.cuda.runtime.getDevice(), kernel)
        function = self._kernels.get(key)
        if function is None:
            source = kernel_sources()[kernel.partition("<")[0]]
            module = self.cupy.RawModule(code=source, options=OPTIONS, name_expressions=(kernel,))
            function = module.get_function(kernel)
            if most_shared_bytes:
                function.max_dynamic_shared_size_bytes = most_shared_bytes
            self._kernels[key] = function
        function((n_blocks,), (threads,), arguments, shared_mem=shared_bytes)

    def blocks(self, n_items: int, tile: int = THREADS) -> int:
        """The grid of a kernel that strides: a block for each tile, up to what the device holds."""
        hardware = self.hardware()
        resident = hardware.multiprocessors * (hardware.resident_threads // THREADS)
        return min(-(-n_items // tile), resident)

    def hardware(self) -> Hardware:
        device = self.cupy.cuda.runtime.getDevice()
        if device not in self._hardware:
            attributes = self.cupy.cuda.Device(device).attributes
            self._hardware[device] = Hardware(
                attributes["MultiProcessorCount"],
                attributes["MaxThreadsPerMultiProcessor"],
                attributes["MaxSharedMemoryPerBlockOptin"],
            )
        return self._hardware[device]

    def describe(self) -> list[str]:
        runtime = self.cupy.cuda.runtime
        return [
            f"{found['name'].decode()}, {found['totalGlobalMem'] / 2**30:.0f} GiB, "
            f"compute capability {found['major']}.{found['minor']}"
            for found in map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
        ]
