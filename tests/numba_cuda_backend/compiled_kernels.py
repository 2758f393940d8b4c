"""Every kernel compiles, for every dtype that it serves, to code that a GPU can run."""

import functools
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from cuda.pathfinder import find_nvidia_binary_utility
from numba import cuda
from numba.cuda.core import caching

from gpuauc._backends.numba_cuda import device, toolkit
from gpuauc._backends.numba_cuda.tiles import THREADS
from tests.numba_cuda_backend.signatures import KERNELS, signatures

OLDEST = (7, 5)
CONVERTING = {"_convert", "_look_up", "_round"}
SUMMING = {"_sum_within_runs", "_weigh_rows", "_scatter_add"}
EVERY = [
    pytest.param(name, types, id=f"{name}-{number}")
    for name, kernel in sorted(KERNELS.items())
    for number, types in enumerate(signatures(kernel))
]


def float_instructions(ptx):
    return set(re.findall(r"^\s*(?:@\S+\s+)?([a-z][\w.]*\.b?f(?:16|32|64)[\w.]*)", ptx, re.M))


@functools.cache
def ptx_of(name, types):
    return cuda.compile_ptx(KERNELS[name].py_func, types, cc=OLDEST)[0]


@pytest.mark.parametrize(("name", "types"), EVERY)
def test_only_weights_and_conversions_meet_floats(name, types):
    floats = float_instructions(ptx_of(name, types))
    has_float_totals = name in SUMMING and cuda.float64[::1] in types
    assert bool(floats) == (name in CONVERTING or has_float_totals), floats
    assert not [each for each in floats if re.search(r"\.(ftz|approx)|^(fma|mad)", each)]


@pytest.mark.parametrize(("name", "types"), EVERY)
def test_a_block_fits_the_gpu_with_nothing_in_local_memory(name, types, tmp_path):
    (source := tmp_path / "kernel.ptx").write_text(ptx_of(name, types))
    command = [find_nvidia_binary_utility("ptxas"), "-v", "-arch=sm_90", source]
    report = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}
    assert sum(map(int, re.findall(r"(\d+) bytes smem", report))) <= 48 * 1024
    assert int(re.search(r"Used (\d+) registers", report)[1]) * THREADS <= 65_536


def test_mixing_signs_would_be_noticed():
    def mixed(signed, unsigned):
        either = signed[0] if signed[1] else unsigned[0]
        signed[0] = either + 1

    ptx, _ = cuda.compile_ptx(mixed, (cuda.int64[::1], cuda.uint64[::1]), cc=OLDEST)
    assert "add.f64" in float_instructions(ptx)


@pytest.mark.parametrize("changed", ["tiles.py", "kernels/block.py"])
def test_no_cached_kernel_outlives_a_change_to_what_is_built_into_it(changed, tmp_path):
    skipped = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(device.__file__).parent, tmp_path / "copy", ignore=skipped)

    def cache_file():
        def nothing():
            pass

        return runpy.run_path(package / "toolkit.py")["kernel"](nothing)._cache._impl.filename_base

    before = cache_file()
    assert cache_file() == before
    (package / changed).write_text("")
    assert cache_file() != before


def test_a_damaged_cache_is_compiled_again(monkeypatch, tmp_path):
    def fill(out):
        out[0] = 1

    def is_loaded_from_disk():
        fill.__qualname__ = "fill"
        kernel = toolkit.kernel(fill)
        with cuda.gpus[0]:
            kernel.compile((cuda.int64[::1],))
        return bool(kernel.stats.cache_hits)

    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    assert [is_loaded_from_disk() for _ in range(2)] == [False, True]
    for pattern in ("*.nbi", "*.nbc"):
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(path.read_bytes()[:20])
        assert [is_loaded_from_disk() for _ in range(2)] == [False, True]
