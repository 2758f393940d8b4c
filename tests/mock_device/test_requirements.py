"""Where the mock device cannot run, the tests say so and go on, but not in CI."""

import tomllib

import pytest

from tests.core.processes import ROOT, run_script
from tests.mock_device.requirements import CUPY

ON_ARM = """
import os, platform, pytest
platform.machine = lambda: "aarch64"
os.environ.pop("GPUAUC_TEST_BACKENDS", None)
tests = ["tests/mock_device/test_failures.py", "tests/contract/test_passes.py"]
chosen = "old_card or (capacity and (numpy or cupy))"
pytest.main(["-q", "--tb=line", "-p", "no:cacheprovider", *tests, "-k", chosen])
"""


@pytest.mark.parametrize(("ci", "outcome"), [("", "1 passed, 1 skipped"), ("true", "3 errors")])
def test_on_arm(ci, outcome):
    *earlier, last = run_script(ON_ARM, CI=ci).splitlines()
    assert outcome in last
    assert any("did NOT run: it needs Linux on x86-64" in line for line in earlier)


def test_the_dev_extra_pins_the_cupy_that_it_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert "==".join(CUPY) in project["optional-dependencies"]["dev"]
