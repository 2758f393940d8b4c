"""CuPy's side of a kernel: arrays for it, its launch, and the limits of the device."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

from gpuauc._backends.cupy.source import OPTIONS, kernel_sources, plain_kernels
from gpuauc._backends.cupy.tuning import THREADS, Limits
from gpuauc._inputs.dtypes import Array


class Hardware(NamedTuple):
    multiprocessors: int
    shared_bytes: int
    """The most shared memory that a block can ask for."""


class Striding(NamedTuple):
    """The grid of a kernel that loops over tiles: a block for each, up to what the device holds."""

    n_items: int
    tile: int = THREADS
    least: int = 0
    """Blocks that it needs whatever the device holds."""
    waves: int = 1
    """More than one, for tiles of uneven work: a block that ends early makes room for another."""


class _Kernel(NamedTuple):
    function: Any
    resident_blocks: int
    """On the whole device, given the kernel's registers and shared memory."""


class Gpu:
    """Whichever device is current, on its current stream."""

    def __init__(self, cupy: Any, limits: Limits | None = None) -> None:
        self.cupy = cupy
        self.limits = limits or Limits()
        self.route_costs: dict[int, Any] = {}
        """What `timing` has measured on each device; None after its first call there."""
        self._hardware: dict[int, Hardware] = {}
        self._modules: dict[tuple[int, tuple[str, ...]], Any] = {}
        self._kernels: dict[tuple[int, str], _Kernel] = {}

    def limited(self, **limits: Any) -> Gpu:
        """The same GPU and compiled kernels, with some other `Limits`."""
        twin = copy.copy(self)
        twin.limits = self.limits._replace(**limits)
        return twin

    def empty(self, size: int, dtype: Any) -> Array:
        return self.cupy.empty(size, dtype)

    def zeros(self, size: int, dtype: Any) -> Array:
        return self.cupy.zeros(size, dtype)

    def launch(
        self,
        name: str,
        grid: int | Striding,
        *arguments: Any,
        threads: int = THREADS,
        shared_bytes: int = 0,
        most_shared_bytes: int = 0,
    ) -> None:
        """Launch a kernel such as ``"classify<u32>"``, which is compiled on its first use.

        CuPy checks no argument. An int goes as ``i64``, a float as ``double``, None as a null
        pointer, and an array as its address whatever its strides. On one device a kernel always
        has the same `threads`, and at most `most_shared_bytes` of dynamic `shared_bytes`.
        """
        n_blocks = -(-grid.n_items // grid.tile) if isinstance(grid, Striding) else grid
        if not n_blocks:  # CuPy would run one.
            return
        key = (self.cupy.cuda.runtime.getDevice(), name)
        if key not in self._kernels:
            self._kernels[key] = self._compiled(name, threads, most_shared_bytes or shared_bytes)
        function, resident_blocks = self._kernels[key]
        if isinstance(grid, Striding):
            most = min(grid.waves * resident_blocks, self.limits.striding_blocks)
            n_blocks = max(min(n_blocks, most), grid.least)
        function((n_blocks,), (threads,), arguments, shared_mem=shared_bytes)

    def _compiled(self, name: str, threads: int, shared_bytes: int) -> _Kernel:
        # CuPy compiles a whole file at a time, so the kernels that are no templates share one
        # module.
        source = kernel_sources()[name.partition("<")[0]]
        names = (name,) if "<" in name else plain_kernels(source)
        key = (self.cupy.cuda.runtime.getDevice(), names)
        if key not in self._modules:
            self._modules[key] = self.cupy.RawModule(
                code=source, options=OPTIONS, name_expressions=names
            )
        function = self._modules[key].get_function(name)
        if shared_bytes:
            function.max_dynamic_shared_size_bytes = shared_bytes
        occupancy = self.cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
            function.kernel.ptr, threads, shared_bytes
        )
        if not occupancy:
            raise RuntimeError(f"no block of the kernel {name} fits on this GPU")
        return _Kernel(function, occupancy * self.hardware().multiprocessors)

    def hardware(self) -> Hardware:
        device = self.cupy.cuda.runtime.getDevice()
        if device not in self._hardware:
            attributes = self.cupy.cuda.Device(device).attributes
            self._hardware[device] = Hardware(
                attributes["MultiProcessorCount"], attributes["MaxSharedMemoryPerBlockOptin"]
            )
        return self._hardware[device]

    def describe(self) -> list[str]:
        runtime = self.cupy.cuda.runtime
        return [
            f"{found['name'].decode()}, {found['totalGlobalMem'] / 2**30:.0f} GiB, "
            f"compute capability {found['major']}.{found['minor']}"
            for found in map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
        ]
