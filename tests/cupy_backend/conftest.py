import pytest

from gpuauc._backends.cupy.backend import CupyBackend
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.tuning import Limits
from tests import targets

# The emulator is the stricter. test_cards.py takes the same routes on the mock device.
_REPEATED = {"cupy-mock"} if "cupy-emulated" in targets.DECLARED else set()


@pytest.fixture(params=[n for n in targets.DECLARED if n.startswith("cupy") and n not in _REPEATED])
def target(request, monkeypatch):
    """The CuPy backend, emulated or real, as far as the run declares it."""
    return targets.set_up(request.param, monkeypatch)


@pytest.fixture
def limited(target):
    """Makes a target whose backend has the real `Limits`, with the given ones overridden."""

    def make(**limits):
        gpu = Gpu(target.backend.gpu.cupy, Limits(**limits))
        return target._replace(backend=CupyBackend(gpu, target.backend.xp._wrapper))

    return make


@pytest.fixture
def emulator(monkeypatch):
    """The emulator, standing in for the backend named "cupy"."""
    if "cupy-emulated" not in targets.DECLARED:
        pytest.skip("cupy-emulated is not declared")
    targets.set_up("cupy-emulated", monkeypatch)
    from tests import emulator

    return emulator
