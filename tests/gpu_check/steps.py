"""Runs commands within a time limit, and says how each went."""

import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

ROOT = Path(__file__).parents[2]
_OUTPUT_KEPT = 8000


class Step(NamedTuple):
    name: str
    command: tuple = ()
    """``{junit}`` and ``{json}`` stand for files in which it may leave its results."""
    seconds: float = 60
    backends: str = "cupy"
    skipped: str | None = None
    """Why it cannot run here, which is no failure."""


def run_step(step, deadline):
    """Its status is "passed", "skipped", "failed" or "out of time"."""
    if step.skipped:
        return {"name": step.name, "status": "skipped", "reason": step.skipped}
    start = time.monotonic()
    result = {"name": step.name, "status": "out of time", "command": step.command}
    if start >= deadline:
        return result
    with tempfile.TemporaryDirectory() as folder:
        log, junit, figures = (Path(folder, name) for name in ("log", "junit.xml", "bench.json"))
        command = [word.format(junit=junit, json=figures) for word in step.command]
        code = _call(command, step.backends, log, min(step.seconds, deadline - start))
        if code is not None:
            result["status"] = "failed" if code else "passed"
        result["seconds"] = round(time.monotonic() - start, 1)
        result["output"] = log.read_text(errors="replace")[-_OUTPUT_KEPT:]
        if code is not None and junit.exists():
            result["tests"] = tests = _count_tests(junit)
            if not tests["passed"]:  # A run that skips everything has shown nothing.
                result["status"] = "failed"
        if code is not None and figures.exists():
            result["benchmark"] = json.loads(figures.read_text())
    return result


def _call(command, backends, log, seconds):
    """The exit status, or None if the time ran out."""
    environment = os.environ | {"GPUAUC_TEST_BACKENDS": backends, "GPUAUC_TEST_TOOLCHAINS": ""}
    environment.pop("GPUAUC_BACKEND", None)
    with open(log, "wb") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, cwd=ROOT, env=environment, process_group=0
        )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.poll() is None:  # Its children hold the GPU too.
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _count_tests(junit):
    counts = {"passed": 0, "failed": [], "skipped": {}}
    for case in ElementTree.parse(junit).iter("testcase"):
        name = f"{case.get('classname')}.{case.get('name')}"
        if case.find("failure") is not None or case.find("error") is not None:
            counts["failed"].append(name)
        elif (skipped := case.find("skipped")) is not None:
            counts["skipped"][name] = skipped.get("message")
        else:
            counts["passed"] += 1
    return counts
