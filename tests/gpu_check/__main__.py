"""``python -m tests.gpu_check [--json FILE] [--seconds N]``."""

import argparse
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import environment
from gpuauc._backends import probe
from gpuauc._storage.files import atomic_write
from tests.gpu_check.plan import plan, plan_without_cupy
from tests.gpu_check.steps import run_step

SECONDS = 460


def check(groups, found, seconds, path):
    """Run the steps, and say whether none failed. The file is rewritten after each group."""
    deadline = time.monotonic() + seconds
    report = {"version": 1, "passed": False, "environment": found, "steps": []}
    _save(report, path)
    for group in groups:
        with ThreadPoolExecutor(len(group)) as pool:
            for result in pool.map(lambda step: run_step(step, deadline), group):
                report["steps"].append(result)
                print(_summary(result), flush=True)
        _save(report, path)
    report["passed"] = all(step["status"] in ("passed", "skipped") for step in report["steps"])
    _save(report, path)
    print(f"The check {'passed' if report['passed'] else 'FAILED'}; its results are in {path}.")
    return report["passed"]


def stretched(groups, seconds):
    """The same steps, with their own limits raised in proportion to a longer time for all."""
    factor = max(seconds / SECONDS, 1)
    return [[step._replace(seconds=step.seconds * factor) for step in group] for group in groups]


def _save(report, path):
    with atomic_write(path) as file:
        file.write(json.dumps(report, indent=1).encode())


def _summary(result):
    line = f"{result['name']}: {result['status']}"
    if "reason" in result:
        return f"{line} ({result['reason']})"
    if "seconds" in result:
        line += f" after {result['seconds']} s"
    if tests := result.get("tests"):
        failed, skipped = len(tests["failed"]), len(tests["skipped"])
        line += f" ({tests['passed']} tests passed, {failed} failed, {skipped} skipped)"
    if result["status"] != "passed" or "benchmark" in result:
        line += "\n" + result.get("output", "")[-2500:]
    return line.rstrip()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu_check")
    parser.add_argument("--json", type=Path, default="gpu-check.json", help="where results go")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the time for all steps")
    args = parser.parse_args()
    if not isinstance(reason := probe("cupy"), str):
        numba_cuda = probe("numba-cuda")
        groups = plan(f"it cannot load: {numba_cuda}" if isinstance(numba_cuda, str) else None)
    elif environment.torch_has_gpu():
        groups = plan_without_cupy(f"it cannot load: {reason}")
    else:
        sys.exit(
            "gpu-check needs an NVIDIA GPU and CuPy, or a GPU that torch can use. "
            f"torch finds none, and CuPy cannot run here: {reason}"
        )
    groups = stretched(groups, args.seconds)
    sys.exit(0 if check(groups, environment.describe(gpu=True), args.seconds, args.json) else 1)


if __name__ == "__main__":
    main()
