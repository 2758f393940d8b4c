import pytest

from tests import targets

# There, CuPy takes long to compile each of its own functions for each new dtype.
without_the_mock_device = pytest.mark.parametrize(
    "target", [name for name in targets.FOR_METRICS if "cupy-" not in name], indirect=True
)


@pytest.fixture
def target(target, monkeypatch):
    if target.name == "cupy" and "cupy" not in targets.DECLARED:
        lend_cublas(monkeypatch)
    return target


def lend_cublas(monkeypatch):
    """The mock device has no cuBLAS, so NumPy makes its products."""
    import cupy

    def dot(left, right, out):
        assert cupy._core.get_compute_type(out.dtype) == 1, "the precision is reduced"
        out.set(left.get() @ right.get())

    monkeypatch.setitem(vars(cupy.cuda), "cublas", "lent")
    monkeypatch.setattr(cupy, "dot", dot)
