"""What the real CuPy and NVRTC can say with no GPU."""

import inspect
import io
import re
import weakref

import pytest

from gpuauc._backends.cupy import tuning
from gpuauc._backends.cupy.source import OPTIONS
from tests import targets
from tests.emulator.instantiations import instantiations

pytestmark = pytest.mark.skipif("nvrtc" not in targets.TOOLCHAINS, reason="nvrtc is not declared")

# What the host leaves for static shared memory, where a kernel takes all the rest.
_STATIC_BYTES = {
    "histogram": tuning.PAGE_TABLE_BYTES,
    "partition_rows": tuning.PAGE_TABLE_BYTES,
    "partition_weighted_rows": tuning.PAGE_TABLE_BYTES,
    "reduce_medium_buckets": tuning.REDUCE_STATIC_BYTES,
}
_REPORT = re.compile(
    r"entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores, "
    r"(\d+) bytes spill loads.*?Used \d+ registers([^\n]*)",
    re.DOTALL,
)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
def test_every_kernel_compiles_with_no_spills(architecture):
    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda import compiler

    # What cupy/cuda/compiler.py adds on the way to NVRTC; it cannot get there without a driver.
    added = ("-ftz=true", f"-arch={architecture}", "--device-as-default-execution-space")
    assert all(flag in inspect.getsource(compiler) for flag in added[::2])
    options = (*assemble_cupy_compiler_options(OPTIONS), *added, "--ptxas-options=-v")
    for source, names in instantiations().items():
        log = io.StringIO()
        program = compiler._NVRTCProgram(source, name_expressions=names, method="cubin")
        _, mangled = program.compile(options, log)
        reports = {name: rest for name, *rest in _REPORT.findall(log.getvalue())}
        assert len(reports) == len(names)
        for name in names:
            *local_bytes, usage = reports[mangled[name]]
            assert local_bytes == ["0", "0", "0"], f"{name} uses local memory"
            if most := _STATIC_BYTES.get(name.partition("<")[0]):
                assert int(re.search(r"(\d+) bytes smem", usage)[1]) <= most


def test_cupy_finalizes_an_array_after_its_views_and_before_its_memory():
    """`Sharing.adopt` relies on this order. Views of memory that is only claimed need no driver."""
    import cupy

    owner, events = set(), []
    weakref.finalize(owner, events.append, "freed")
    memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(2**20, 64, owner, 0), 0)
    array = cupy.ndarray((4, 4), "float32", memory)
    weakref.finalize(array, events.append, "waited")
    view = array.view("uint32").reshape(-1)[3:].T
    del owner, memory, array
    assert events == []
    del view
    assert events == ["waited", "freed"]


def test_given_a_driver_the_backend_is_made_unless_the_headers_are_missing(monkeypatch):
    import cupy

    from gpuauc._backends.cupy import create

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: 1)
    assert create().xp.concat is cupy.concatenate
    monkeypatch.setattr("cuda.pathfinder.find_nvidia_header_directory", lambda name: None)
    with pytest.raises(RuntimeError, match="headers"):
        create()


def test_the_backend_says_why_it_cannot_be_had(monkeypatch):
    import cupy

    from gpuauc._backends.cupy import create

    monkeypatch.setattr(cupy, "__version__", "14.0.1")
    with pytest.raises(RuntimeError, match=r"CuPy 14\.0\.1 is older than 14\.1"):
        create()
