import subprocess
import sys

import numpy as np
import pytest

from gpuauc._process.memory import available_host_memory, format_bytes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's accounting")

GIB = 2**30


def machine(root, files):
    meminfo = f"MemTotal: {64 * 2**20} kB\nMemFree: 1 kB\nMemAvailable:   {40 * 2**20} kB\n"
    for name, text in {"proc/meminfo": meminfo, "proc/self/status": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n" if isinstance(text, int) else text)
    return available_host_memory(root)


def unified(folder, limit, used, cached=0):
    stat = f"anon 5\nfile {3 * cached}\ninactive_file {cached}\nactive_file {cached}\n"
    files = {"memory.max": limit, "memory.current": used, "memory.stat": stat}
    return {f"sys/fs/cgroup/{folder}/{name}": text for name, text in files.items()}


def test_without_a_container_it_is_what_linux_calls_available(tmp_path):
    assert machine(tmp_path, {"proc/self/cgroup": "0::/\n", **unified("", "max\n", 1)}) == 40 * GIB


def test_cached_pages_of_a_container_are_free(tmp_path):
    files = {"proc/self/cgroup": "0::/\n", **unified("", 8 * GIB, 7 * GIB, cached=2 * GIB)}
    assert machine(tmp_path, files) == 5 * GIB


def test_a_parent_group_may_set_the_limit(tmp_path):
    groups = unified("job/step", "max\n", GIB) | unified("job", 4 * GIB, 3 * GIB)
    assert machine(tmp_path, {"proc/self/cgroup": "0::/job/step\n", **groups}) == GIB


def test_cgroup_v1_in_a_container_that_sees_only_its_own_group(tmp_path):
    files = {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 4 * GIB,
        "sys/fs/cgroup/memory/memory.usage_in_bytes": 3 * GIB,
        "sys/fs/cgroup/memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {GIB}\n",
    }
    assert machine(tmp_path, files) == 2 * GIB


@pytest.mark.parametrize(
    ("n_bytes", "text"), [(12, "12 bytes"), (1000, "0.977 KiB"), (GIB, "1 GiB"), (2**41, "2.0 TiB")]
)
def test_sizes_are_written_for_people(n_bytes, text):
    assert format_bytes(n_bytes) == text


CAPPED = """
import re, resource, sys
import numpy as np
import gpuauc

labels, scores = (np.load(f"{sys.argv[1]}/{name}.npy", mmap_mode="r") for name in "ys")
gpuauc.available_backends()  # A large call imports CuPy, which alone can outweigh the cap.
gpuauc.set_config(threads=2)
with gpuauc.config_context(memory_limit=2**21):  # Compile, and start the threads.
    gpuauc.roc_auc_score(labels[:2**21], scores[:2**21])

used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + int(sys.argv[2]),) * 2)
try:
    np.empty(scores.size, np.uint16)
except MemoryError:
    print(gpuauc.roc_auc_score(labels, scores))
"""


def test_a_process_under_a_hard_cap_finds_its_own_limit(tmp_path, rng):
    """The cap leaves a fifth of the data's size. It does not count read-only maps of files."""
    n = 2**26
    scores = rng.integers(0, 2**20, n, np.int32)
    labels = rng.integers(0, 2**21, n, np.int32) < scores
    np.save(tmp_path / "y.npy", labels)
    np.save(tmp_path / "s.npy", scores.astype(np.float32))
    neg, pos = np.bincount(2 * scores + labels, minlength=2**21).reshape(-1, 2).T
    expected = int(pos @ (2 * neg.cumsum() - neg)) / (2 * int(pos.sum()) * int(neg.sum()))

    command = [sys.executable, "-c", CAPPED, str(tmp_path), str(n)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    for file in tmp_path.iterdir():
        file.unlink()
    assert run.stdout == f"{expected}\n", run.stderr
