"""When a GPU fails, a named backend raises with the cause, and "auto" warns once and goes on."""

import contextlib
import warnings

import numpy as np
import pytest

import gpuauc
from gpuauc import _backends
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._dispatch import choose, payback
from gpuauc._inputs.read import read_numbers

RNG = np.random.default_rng(3)
LABELS = RNG.integers(0, 2, 600).astype(np.uint8)
SCORES = np.round(RNG.normal(size=600) + LABELS, 1).astype(np.float32)
WEIGHTS = RNG.integers(1, 9, 600) / 4


@pytest.fixture(autouse=True)
def _only_cupy(mock_device, monkeypatch):
    monkeypatch.delenv("GPUAUC_BACKEND", raising=False)
    monkeypatch.setitem(_backends._loaded, "numba-cuda", "ImportError: absent")


def break_kernels(monkeypatch):
    """The device starts, and then no other kernel compiles."""
    launch = Gpu.launch

    def refuse(gpu, kernel, *arguments, **options):
        if kernel != "to_float64<u32>":
            raise SystemError(f"{kernel} does not compile")
        launch(gpu, kernel, *arguments, **options)

    monkeypatch.setattr(Gpu, "launch", refuse)


def streamed(kind, *arguments):
    def call(labels, scores, weights):
        accumulator = getattr(gpuauc, kind)(*arguments)
        for part in (slice(200), slice(200, None)):
            accumulator.update(labels[part], scores[part])
        return accumulator.compute()

    return call


def within_20_kb(labels, scores, weights):
    with gpuauc.config_context(memory_limit=20_000):
        return gpuauc.roc_auc_score(labels.repeat(9), scores.repeat(9))


def on_dask(labels, scores, weights):
    import dask
    import dask.array

    import gpuauc.dask

    with dask.config.set(scheduler="synchronous"):
        arrays = (dask.array.from_array(array, 200, asarray=False) for array in (labels, scores))
        return gpuauc.dask.roc_auc_score(*arrays)


CALLS = {
    "AUC": lambda y, s, w: gpuauc.roc_auc_score(y, s),
    "weighted AUC": lambda y, s, w: gpuauc.roc_auc_score(y, s, sample_weight=w),
    "average precision": lambda y, s, w: gpuauc.average_precision_score(y, s),
    "curve": lambda y, s, w: gpuauc.roc_curve(y, s, sample_weight=w)[1].tolist(),
    "columns": lambda y, s, w: gpuauc.roc_auc_score(y.reshape(-1, 3), s.reshape(-1, 3)),
    "groups": lambda y, s, w: gpuauc.grouped_auc(y, s, np.arange(600) % 4).auc.tolist(),
    "paired test": lambda y, s, w: gpuauc.compare_auc(y, s, w).pvalue,
    "by key range": within_20_kb,
    "Accumulator": streamed("Accumulator"),
    "BinnedAccumulator": streamed("BinnedAccumulator"),
    "WindowAccumulator": streamed("WindowAccumulator", 500),
    "Dask": on_dask,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_finished_although_its_kernels_fail(mock_device, monkeypatch, recwarn, name):
    expected = CALLS[name](LABELS, SCORES, WEIGHTS)
    on_device = [mock_device.place(array) for array in (LABELS, SCORES, WEIGHTS)]
    break_kernels(monkeypatch)
    for _ in range(2):  # The second goes elsewhere from the start.
        assert CALLS[name](*on_device) == pytest.approx(expected, rel=1e-12)
    (warning,) = [each for each in recwarn if "GPU" in str(each.message)]
    assert "'cupy' cannot run on GPU 0 (SystemError: " in str(warning.message)
    assert warning.filename == __file__ or name == "Dask"
    with gpuauc.config_context(backend="cupy"), pytest.raises(RuntimeError, match="not compile"):
        CALLS[name](*on_device)


def test_an_accumulator_keeps_its_rows_when_a_later_kernel_fails(mock_device, monkeypatch):
    accumulator, (labels, scores) = gpuauc.Accumulator(), map(mock_device.place, (LABELS, SCORES))
    accumulator.update(labels[:200], scores[:200])
    break_kernels(monkeypatch)
    with pytest.warns(UserWarning, match="does not compile"):
        assert accumulator.compute() == gpuauc.roc_auc_score(LABELS[:200], SCORES[:200])
    accumulator.update(labels[200:], scores[200:])
    assert accumulator.compute() == gpuauc.roc_auc_score(LABELS, SCORES)


@pytest.mark.filterwarnings("ignore:Backend 'cupy' cannot run")
def test_bad_input_gets_its_own_error_from_a_failing_gpu(mock_device, monkeypatch):
    break_kernels(monkeypatch)
    scores = mock_device.place(np.where(np.arange(600) < 2, np.nan, SCORES))
    for _ in range(2):
        with pytest.raises(ValueError, match="y_score has 2 NaN"):
            gpuauc.roc_auc_score(LABELS, scores)


def test_bad_input_does_not_count_against_a_gpu(mock_device, recwarn):
    with pytest.raises(ValueError, match="y_score has 600 NaN"):
        gpuauc.roc_auc_score(LABELS, mock_device.place(SCORES * np.nan))
    assert choose("auto", 600, read_numbers(mock_device.place(SCORES), "")).name == "cupy"
    assert not recwarn


def test_one_bad_card_leaves_the_others_in_use(mock_device, monkeypatch):
    def name_on(card):
        mock_device.plug_in(monkeypatch, card)
        return choose("auto", 600, read_numbers(mock_device.place(SCORES), "")).name

    with pytest.warns(UserWarning, match="GPU 5 .*gpu-architecture"):
        assert [name_on(card) for card in ("gtx1080", "small")] == ["numpy", "cupy"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("exclusive", "busy or unavailable"),
        ("full", "[Oo]ut of memory|no room"),
        ("module load", "UNSUPPORTED_PTX_VERSION"),
        ("launch", "LAUNCH_FAILED"),
        ("old card", "gpu-architecture"),
    ],
)
def test_huge_host_data_is_served_by_the_cpu_when_the_gpu_cannot_start(
    mock_device, monkeypatch, recwarn, fault, cause
):
    monkeypatch.setattr(payback, "thread_count", lambda: 1)
    if fault == "old card":
        mock_device.plug_in(monkeypatch, "gtx1080")
    with contextlib.nullcontext() if fault == "old card" else mock_device.failing(fault):
        assert [choose("auto", 10**11).name for _ in range(2)] == ["numba"] * 2
        with pytest.raises((RuntimeError, MemoryError), match=cause):
            gpuauc.roc_auc_score(LABELS, SCORES, backend="cupy")
    assert len(recwarn) == 1
    assert recwarn.pop().message.args[0].startswith("Backend 'cupy' cannot run on")


def test_a_cupy_that_cannot_compile_its_own_kernels_is_passed_over(mock_device, monkeypatch):
    import array_api_compat.cupy

    def arange(*arguments, **options):
        raise RuntimeError('incomplete type "__nv_fp8_e8m0" is not allowed')

    monkeypatch.setattr(array_api_compat.cupy, "arange", arange)
    labels, scores = map(mock_device.place, (LABELS, SCORES))
    assert gpuauc.roc_auc_score(labels, scores) == gpuauc.roc_auc_score(LABELS, SCORES)
    with pytest.warns(UserWarning, match="incomplete type"):
        found = gpuauc.tie_table(labels, scores)
    assert found.auc() == gpuauc.roc_auc_score(LABELS, SCORES)
    with pytest.raises(RuntimeError, match=r"'cupy' cannot run.*incomplete type"):
        gpuauc.tie_table(labels, scores, backend="cupy")


def test_a_gpu_that_was_full_is_tried_again(mock_device):
    anchor = read_numbers(mock_device.place(SCORES), "")
    with mock_device.memory_cap(1000), pytest.warns(UserWarning, match="while it is full"):
        assert choose("auto", 600, anchor).name == "numpy"
    assert choose("auto", 600, anchor).name == "cupy"


@pytest.mark.parametrize("call", ["context", "cuModuleLoadData", "cudaGetDeviceCount"])
def test_so_is_one_too_full_for_a_context_or_a_kernel(mock_device, monkeypatch, call):
    monkeypatch.setattr(payback, "thread_count", lambda: 1)
    with mock_device.failing(**{call: mock_device.Status.OUT_OF_MEMORY}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*while it is full")
        assert choose("auto", 10**11).name == "numba"
    assert choose("auto", 600, read_numbers(mock_device.place(SCORES), "")).name == "cupy"


def test_a_kernel_that_found_no_room_within_a_call_is_tried_again(mock_device, recwarn):
    labels, scores = map(mock_device.place, (LABELS, SCORES))
    assert choose("auto", 600, read_numbers(scores, "")).name == "cupy"
    full = mock_device.failing(cuModuleLoadData=mock_device.Status.OUT_OF_MEMORY)
    with full, pytest.raises(MemoryError):
        gpuauc.roc_auc_score(labels, scores)
    with mock_device.watch() as usage:
        assert gpuauc.roc_auc_score(labels, scores) == gpuauc.roc_auc_score(LABELS, SCORES)
    assert usage.launches
    assert not recwarn
