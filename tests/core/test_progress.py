import io
import signal
import subprocess
import sys

import pytest

import gpuauc
from gpuauc._process import progress as bars
from tests.compute import cases
from tests.core.processes import run_script


class Stream(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.isatty = lambda: terminal


def shown(monkeypatch, rng, *, terminal, progress=None, quiet_seconds=0):
    monkeypatch.setattr(sys, "stderr", Stream(terminal))
    monkeypatch.setattr(bars, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(bars, "REDRAW_SECONDS", 0)
    with gpuauc.config_context(memory_limit=1, progress=progress):
        gpuauc.roc_auc_score(*cases.make("logits", rng, 4096))
    return sys.stderr.getvalue()


@pytest.mark.parametrize(("terminal", "progress"), [(True, None), (False, True)])
def test_a_long_job_shows_one_line_and_erases_it(terminal, progress, monkeypatch, rng):
    text = shown(monkeypatch, rng, terminal=terminal, progress=progress)
    assert "\rgpuauc: reading [#####               ]  25%, 00:0" in text
    assert "\rgpuauc: counting [" in text
    *_, last, blank, end = text.split("\r")
    assert (blank, end) == (" " * len(last.rstrip()), "")
    assert "\n" not in text


@pytest.mark.parametrize(
    "options",
    [
        {"terminal": False},
        {"terminal": True, "progress": False},
        {"terminal": True, "quiet_seconds": 600},
    ],
)
def test_it_is_otherwise_silent(options, monkeypatch, rng):
    assert shown(monkeypatch, rng, **options) == ""


def test_a_bar_starts_no_thread_and_leaves_the_start_method_open():
    script = """
import multiprocessing, threading, gpuauc._process.progress
gpuauc.set_config(progress=True)
with gpuauc._process.progress.Progress("counting", 2):
    print(threading.active_count(), multiprocessing.get_start_method(allow_none=True))
"""
    assert run_script(script) == "1 None"


HOURS_OF_WORK = """
import signal
import numpy as np
import gpuauc._process.progress

signal.signal(signal.SIGINT, signal.default_int_handler)
gpuauc._process.progress.QUIET_SECONDS = 0
gpuauc.set_config(progress=True, max_pairs=10**15)
rng = np.random.default_rng(0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    "job",
    [
        "gpuauc.pair_counts(np.arange(10**7) % 2, rng.random(10**7, 'f4'), method='pairwise')",
        "gpuauc.set_config(memory_limit=2**26);"
        "gpuauc.pair_counts(*(np.broadcast_to(x, 10**13) for x in (True, np.float32(1))))",
    ],
    ids=["pairwise", "ranges"],
)
def test_ctrl_c_stops_a_job_of_hours(job):
    command = [sys.executable, "-c", HOURS_OF_WORK + job]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr.read(8) == b"\rgpuauc:"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n")
        finally:
            process.kill()
