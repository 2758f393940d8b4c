"""The check's own workings, with no GPU."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.gpu_check.__main__ import SECONDS, check, stretched
from tests.gpu_check.plan import gpu_suites, hardware_tests, plan, plan_without_cupy
from tests.gpu_check.steps import ROOT, Step, run_step

# What the tests of the CPU backends use, and a GPU host may lack.
ABSENT = (
    "MLstatkit array_api_strict dask duckdb hypothesis jax jinja2 lightning matplotlib ml_dtypes "
    "pandas polars polars_ds pyarrow rapidstats rich scipy scors sklearn torcheval typer"
)


def python(name, code, *arguments, **options):
    return Step(name, (sys.executable, "-c", code, *arguments), **options)


def checked(groups, folder, seconds=60):
    passed = check(groups, {"gpu": "none"}, seconds, folder / "out.json")
    report = json.loads((folder / "out.json").read_text())
    assert report["passed"] is passed
    return passed, {step["name"]: step for step in report["steps"]}


def test_it_fails_with_no_gpu(tmp_path):
    command = [sys.executable, "-m", "tests.gpu_check", "--json", tmp_path / "out.json"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "needs an NVIDIA GPU" in done.stderr
    assert not list(tmp_path.iterdir())


def test_results_are_gathered_and_a_skipped_step_is_no_failure(tmp_path, capsys):
    writes = "import os, sys; open(sys.argv[1], 'w').write('[\"%s\"]' % os.getenv(sys.argv[2]))"
    step = python("bench", writes, "{json}", "GPUAUC_TEST_BACKENDS", backends="numba-cuda")
    passed, steps = checked([[step, Step("absent", skipped="it is not installed")]], tmp_path)
    assert passed
    assert steps["bench"]["benchmark"] == ["numba-cuda"]
    assert "absent: skipped (it is not installed)" in capsys.readouterr().out


def test_a_failure_fails_the_check_and_later_steps_still_run(tmp_path):
    groups = [[python("bad", "raise SystemExit('the reason')")], [python("good", "pass")]]
    passed, steps = checked(groups, tmp_path)
    assert not passed
    assert (steps["bad"]["status"], steps["good"]["status"]) == ("failed", "passed")
    assert "the reason" in steps["bad"]["output"]


def test_the_time_limit_holds(tmp_path):
    slow = "import time; time.sleep(600)"
    groups = [[python("capped", slow, seconds=0.2)], [python("slow", slow)], [python("late", "")]]
    start = time.monotonic()
    passed, steps = checked(groups, tmp_path, seconds=1)
    assert time.monotonic() - start < 30
    assert not passed
    assert [step["status"] for step in steps.values()] == ["out of time"] * 3
    assert SECONDS < 8 * 60


@pytest.mark.parametrize(("seconds", "own_limit"), [(3 * SECONDS, 30), (SECONDS / 2, 10)])
def test_more_time_for_all_is_more_time_for_each(seconds, own_limit):
    assert stretched([[Step("slow", seconds=10)]], seconds) == [[Step("slow", seconds=own_limit)]]


@pytest.mark.parametrize(
    ("bodies", "status", "counts"),
    [
        (["pass", "pytest.skip('no peer')"], "passed", (1, 0, 1)),
        (["pass", "assert False"], "failed", (1, 1, 0)),
        (["pytest.skip('no peer')"], "failed", (0, 0, 1)),
    ],
)
def test_tests_are_counted_and_skipping_all_is_a_failure(tmp_path, bodies, status, counts):
    path = tmp_path / "hardware_example.py"
    tests = "".join(f"def test_{i}(): {body}\n" for i, body in enumerate(bodies))
    path.write_text(f"import pytest\n{tests}")
    command = [word for word in plan(None)[0][0].command if not word.startswith("tests/")]
    result = run_step(Step("tests", (*command, str(path))), time.monotonic() + 60)
    found = result["tests"]
    assert result["status"] == status
    assert (found["passed"], len(found["failed"]), len(found["skipped"])) == counts


def test_the_plan_covers_everything(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_PATH", str(tmp_path))
    steps = {step.name: step for group in plan("no such module") for step in group}
    assert steps["contract on numba-cuda"].skipped == "no such module"
    assert steps["compute-sanitizer memcheck"].skipped
    words = [word for step in steps.values() for word in step.command]
    assert {words.count(path) for path in hardware_tests()} == {1}
    assert "tests/cupy_backend/hardware_cupy.py" in steps["tests that fill the GPU"].command
    assert {"benchmark cupy_auc", "benchmark streaming"} <= set(steps)

    program = Path(tmp_path, "bin", "compute-sanitizer")
    program.parent.mkdir()
    program.touch(0o755)
    together = plan(None)[0]
    assert not any(step.skipped for step in together)
    assert together[-1].command[0] == str(program)


def test_torch_is_checked_with_cupy_and_without():
    for groups in (plan(None), plan_without_cupy("it is absent")):
        steps = {step.name: step for group in groups for step in group}
        assert steps["contract on torch"].backends == "torch-gpu"
        assert {"tests/torch_backend/hardware_torch.py", "benchmark torch_auc"} <= set(steps)
    assert steps["everything on cupy"].skipped == "it is absent"


def test_everything_is_collected_with_only_the_packages_of_a_gpu_host():
    code = (
        "import importlib, sys, pytest, cupy, torchmetrics\n"  # These import whatever is installed.
        f"absent = {ABSENT.split()}\n"
        "absent += [name for name in sys.modules if name.partition('.')[0] in absent]\n"
        "sys.modules.update(dict.fromkeys(absent))\n"
        f"for suite in {gpu_suites()}: importlib.import_module('bench.suites.' + suite)\n"
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    tests = [word for word in plan(None)[0][0].command if word.startswith("tests/")]
    tests += hardware_tests()
    step = python("collect", code, "--collect-only", "-qq", "--disable-plugin-autoload", *tests)
    result = run_step(step._replace(seconds=300), time.monotonic() + 300)
    assert result["status"] == "passed", result["output"]
