"""``python -m bench [SUITE ...] [--gpu] [--quick] [--json FILE] [--write-docs]``."""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import json
import pkgutil
from pathlib import Path
from typing import Any
from unittest import mock

from bench import environment, suites, tables
from bench.harness import Bench
from gpuauc._backends import probe
from gpuauc._dispatch import payback

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def run(names: list[str], *, gpu: bool = False, quick: bool = False) -> Bench:
    bench = Bench(quick=quick, on_gpu=gpu)
    if gpu and isinstance(probe("cupy"), str) and environment.torch_has_gpu():
        import torch

        bench.synchronize = torch.cuda.synchronize
    elif gpu:
        import cupy

        bench.synchronize = cupy.cuda.runtime.deviceSynchronize
    for name in names:
        suite = importlib.import_module(f"bench.suites.{name}")
        if work := getattr(suite, "run_gpu" if gpu else "run", None):
            print(f"== {name}", flush=True)
            bench.suite = name
            # These are the figures of a process that has long since repaid compiling. The suite
            # cold_start has those of a new one, in processes of their own.
            with mock.patch.multiple(payback, LOADING_NUMBA=0, COMPILING=0):
                work(bench)
    return bench


def results(bench: Bench) -> dict[str, Any]:
    """Everything measured, and on what, as JSON holds it."""
    return {
        "environment": environment.describe(bench.on_gpu),
        "quick": bench.quick,
        "races": [dataclasses.asdict(race) for race in bench.races],
        "figures": [dataclasses.asdict(figure) | {"met": figure.met} for figure in bench.figures],
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Time gpuauc.")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--gpu", action="store_true", help="time on the GPU instead of the CPU")
    parser.add_argument("--quick", action="store_true", help="only show that the suites run")
    parser.add_argument("--json", type=Path, help="write the results to this file")
    parser.add_argument("--write-docs", action="store_true", help="update docs/benchmarks.md")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}; there are {', '.join(SUITES)}")
    if args.quick and args.write_docs:
        parser.error("the figures of --quick mean nothing, so they cannot go into the docs")
    bench = run(args.suites or SUITES, gpu=args.gpu, quick=args.quick)
    if args.json:
        args.json.write_text(json.dumps(results(bench), indent=1))
    if args.write_docs:
        tables.write_docs(bench)


if __name__ == "__main__":
    main()
