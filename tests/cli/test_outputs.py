"""What the command writes and leaves behind, when it succeeds, fails or is stopped."""

import _thread
import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import gpuauc
from gpuauc._cli.readers import sql
from gpuauc._report import page, plots
from tests.cli.samples import CLEAN, COLUMNS, csv_of, save
from tests.core.processes import run_script

PLAIN = [
    "precision_recall.png",
    "report.html",
    "report.json",
    "roc.png",
    "roc_log.png",
    "scores.png",
]


@pytest.fixture
def report(command, monkeypatch):
    """Runs a report of the clean file, with drawings that are quick, and new each time."""
    monkeypatch.setattr(plots, "render", lambda *_: os.urandom(8))
    monkeypatch.setattr(page, "render_page", lambda _: os.urandom(8).hex())
    save(CLEAN)
    return lambda *flags, file="p.csv": command.run("report", file, *COLUMNS, "--out=out", *flags)


def outputs():
    return {path.name: path.read_bytes() for path in sorted(Path("out").iterdir())}


def test_only_an_earlier_report_is_replaced_or_removed(report):
    os.mkdir("out")
    save("mine", "out/calibration.png")
    assert report("--by=user").exit_code == 0
    first = outputs()
    assert "slices.png" in first
    assert report().exit_code == 0
    assert list(outputs()) == ["calibration.png", *PLAIN]
    assert dict(outputs().items() & first.items()) == {"calibration.png": b"mine"}
    assert "out has calibration.png" in report(file=csv_of([0, 1], [0.2, 0.7])).stderr


@pytest.mark.parametrize(
    ("name", "after_a_report"), [("roc.png", False), ("report.html", True), ("report.json", False)]
)
def test_a_file_of_the_users_is_kept(report, name, after_a_report):
    report() if after_a_report else os.mkdir("out")
    save('{"versions": 3}', f"out/{name}")
    before, done = outputs(), report()
    assert (done.exit_code, outputs()) == (2, before)
    assert name in done.stderr


def test_a_report_with_no_checksums_is_replaced_too(report):
    report()
    stored = json.loads(Path("out/report.json").read_text())
    del stored["source"]["outputs"]
    save(json.dumps(stored), "out/report.json")
    save("mine", "out/slices.png")
    os.utime("out/roc.png", (time.time() + 600,) * 2)  # It was edited later.
    assert "out has roc.png," in report().stderr
    os.remove("out/roc.png")
    assert report().exit_code == 0
    assert outputs()["slices.png"] == b"mine"


@pytest.mark.parametrize("step", ["fsync", "replace", "unlink"])
def test_a_failure_at_any_step_leaves_the_earlier_report(report, monkeypatch, step):
    report("--by=user")
    before, real = outputs(), getattr(os, step)
    for n_before in {"fsync": [5, 8], "replace": [3], "unlink": [0]}[step]:
        calls = iter(range(1000))

        def failing(*arguments, calls=calls, n_before=n_before, **options):
            if (step != "unlink" or "slices" in str(arguments[0])) and next(calls) == n_before:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **options)

        monkeypatch.setattr(os, step, failing)
        assert (report().exit_code, outputs()) == (2, before)


def test_ctrl_c_in_a_query_is_not_taken_for_bad_input():
    def query(database):
        threading.Timer(0.1, _thread.interrupt_main).start()
        sql.one_row(database, "SELECT sum(hash(range)) FROM range(500_000_000)")

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A batch job ignores it.
    with pytest.raises(KeyboardInterrupt), sql.connect(2**26) as database, sql.reading("p.csv"):
        query(database)
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process with no signal")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_temporary_file(tmp_path, name):
    env = os.environ | {
        "TMPDIR": str(tmp_path),
        "PYTHONPATH": str(Path(gpuauc.__file__).parents[1]),
    }
    number, words = getattr(signal, name), [sys.executable, "-m", "gpuauc", "score", "-", *COLUMNS]
    with subprocess.Popen(
        words,
        stdin=subprocess.PIPE,
        env=env,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdin.write(CLEAN.encode() * 20_000)
        assert os.listdir(tmp_path)
        process.send_signal(number)
        assert process.wait(20) == -number
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(os.name != "posix", reason="waits on a pipe")
def test_a_signal_that_does_not_wake_the_read_of_a_pipe_is_still_heard():
    """As one that comes just before the read starts. The pipe's end would wake it, but late."""
    script = """
import _thread, os, signal, threading
from gpuauc._cli.readers.files import _read_pipe
signal.signal(signal.SIGINT, signal.default_int_handler)
out, into = os.pipe()
(closing := threading.Timer(20, os.close, [into])).start()
threading.Timer(0.1, _thread.interrupt_main).start()
try:
    list(_read_pipe(open(out, "rb")))
except KeyboardInterrupt:
    print(os.write(into, b"open"))
    closing.cancel()
"""
    assert run_script(script) == "4"
