"""A damaged cache, an interrupted import and an untimely fork leave later calls working."""

import pytest

from tests.core.processes import run_script

KERNELS = """
from gpuauc._backends.numba_cpu import compiling

def double(x):
    return x + x

kernel = compiling.kernel(double)
"""
# Each round defines the functions afresh, as a new process would.
ROUNDS = """
import pathlib, resource, signal, sys, numba
def hits():
    sys.modules.pop("kernels", None)
    import kernels
    callback = kernels.compiling.callback(kernels.double, numba.int64(numba.int64), "callback")
    assert (kernels.kernel(3), kernels.kernel(0.75), callback.ctypes(4)) == (6, 1.5, 8)
    return sum(kernels.kernel.stats.cache_hits.values()) + callback.cache_hits
def files(pattern):
    found = sorted(pathlib.Path("cache").rglob(pattern))
    assert found
    return found

assert [hits(), hits()] == [0, 3]
for pattern in ("*.nbi", "*.nbc"):
    for share in (0, 0.5):
        for path in files(pattern):
            path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        assert [hits(), hits()] == [0, 3], (pattern, share)

for path in files("*.nbc"):  # One bit of the machine code, which would still load.
    code = bytearray(path.read_bytes())
    code[code.index(b"ELF" if sys.platform == "linux" else b"double") + 200] ^= 1
    path.write_bytes(code)
assert [hits(), hits()] == [0, 3]

first, second = files("*double_[0-9a-f]???????-*.nbc")
contents = first.read_bytes(), second.read_bytes()
second.write_bytes(contents[0]), first.write_bytes(contents[1])  # As two writers may leave them.
assert [hits(), hits()] == [1, 3]

for path in files("*.nb?"):
    path.unlink()
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))  # A full disk.
assert [hits(), hits()] == [0, 0]
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
assert [hits(), hits()] == [0, 3]
"""


def test_a_damaged_or_unwritable_cache_is_compiled_again_and_mended(tmp_path, pytestconfig):
    (tmp_path / "kernels.py").write_text(KERNELS)
    places = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(pytestconfig.rootpath)}
    run_script(ROUNDS, tmp_path, **places)


CALL = """
import os, signal, sys, threading, warnings, numpy as np, gpuauc
rows = np.arange(60_000)
def call(**options):
    return gpuauc.roc_auc_score(rows % 2, (rows // 2).astype("f4"), **options)
def on_import(module, act):
    class Finder:
        def find_spec(self, name, *_):
            if name == module:
                sys.meta_path.remove(self)
                act()
    sys.meta_path.insert(0, Finder())
"""


@pytest.mark.parametrize("module", ["numba.core.types", "numba.np.arraymath"])
def test_an_interrupted_import_of_numba_costs_only_speed(module):
    script = f"""{CALL}
from gpuauc._dispatch import choose
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
on_import({module!r}, lambda: signal.raise_signal(signal.SIGINT))
try:
    choose("auto", 10**10)
except KeyboardInterrupt:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        print(choose("auto", 10**10).name, call(), call(), *(each.message for each in caught))
try:
    call(backend="numba")
except RuntimeError as error:
    print(error)
"""
    later, named = run_script(script).splitlines()
    assert later.startswith("numpy 0.5 0.5 Backend 'numba' is unavailable (its import was interr")
    assert later.count("slower") == 1
    assert "interrupted" in named


@pytest.mark.parametrize(
    "pause",
    [
        "on_import('gpuauc._backends.contract', linger)",
        "on_import('numba.core.types', linger)",
        """
from numba.core import caching
load = caching.Cache.load_overload
def slow(*arguments):
    caching.Cache.load_overload = load
    linger()
    return load(*arguments)
caching.Cache.load_overload = slow
""",
    ],
    ids=["our import", "Numba's import", "compiling"],
)
def test_a_fork_while_another_thread_loads(pause):
    script = f"""{CALL}
import time
reached = threading.Event()
def linger():
    reached.set()
    time.sleep(0.3)
{pause}
threading.Thread(target=lambda: call(backend="numba")).start()
assert reached.wait(100)
if not os.fork():
    signal.alarm(60)
    os._exit(call(backend="numba") != 0.5)
print(os.wait()[1])
"""
    assert run_script(script) == "0"
