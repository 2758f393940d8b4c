"""The install command names the CUDA that fits torch's, or else the driver's."""

import ctypes
import shlex
import sys
import tomllib
from types import SimpleNamespace

import pytest

from gpuauc._settings.backend_table import BACKENDS
from tests.core.processes import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize(
    ("torch_cuda", "driver_version", "major"),
    [
        ("13.0", 12_080, 13),
        ("12.8", 13_000, 12),
        (None, 13_010, 13),
        (None, 12_040, 12),
        (None, 14_000, 13),
        (None, None, 12),
    ],
)
def test_a_hint_installs_what_the_fitting_extra_does(
    monkeypatch, tmp_path, torch_cuda, driver_version, major
):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").write_text("raise AssertionError('imported')")
    (tmp_path / "torch" / "version.py").write_text(f"cuda = {torch_cuda!r}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch", raising=False)

    def load(name):
        if driver_version is None:
            raise OSError(f"{name}: cannot open shared object file")
        return SimpleNamespace(
            cuDriverGetVersion=lambda out: setattr(out._obj, "value", driver_version)
        )

    monkeypatch.setattr(ctypes, "CDLL", load)
    extras = {"cupy": f"cuda{major}", "numba-cuda": "numba-cuda" + "13" * (major == 13)}
    for name, extra in extras.items():
        assert shlex.split(BACKENDS[name].install, comments=True)[2:] == EXTRAS[extra]
    assert f"the cuda{major} extra" in BACKENDS["cupy"].install


def test_the_installed_torch_says_its_cuda_in_that_file():
    torch = pytest.importorskip("torch")
    assert torch.version.__file__ == torch.__file__.replace("__init__.py", "version.py")
    assert hasattr(torch.version, "cuda")
