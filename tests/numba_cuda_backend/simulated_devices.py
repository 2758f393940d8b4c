"""Other libraries' device arrays, streams, GPUs, threads and memory, on the mock device."""

import contextlib
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numba import cuda

import gpuauc
from gpuauc._inputs.read import read_numbers
from tests.mock_device import memory, numba_api, streams
from tests.mock_device.machine import Status, machine
from tests.numba_cuda_backend.foreign import Foreign, allocate, new_stream
from tests.oracles import exact_auc

LABELS = np.random.default_rng(0).random(60) < 0.5
SCORES = np.random.default_rng(1).integers(0, 9, 60).astype(np.float32) + 16 + LABELS
AUC = exact_auc(LABELS, SCORES)


pytestmark = pytest.mark.usefixtures("target")


@pytest.fixture
def used_streams(monkeypatch):
    """Those that are given a launch or a copy."""
    used, copy, for_work = set(), memory.copy, streams.for_work

    def noted(stream):
        used.add(stream)
        return stream

    monkeypatch.setattr(streams, "for_work", lambda handle: noted(for_work(handle)))
    monkeypatch.setattr(memory, "copy", lambda *a: copy(*a[:3], noted(a[3]), *a[4:]))
    return used


def free_bytes(gpu=0):
    heap = memory.heaps()[gpu]
    return heap.capacity - heap.used_bytes


def auc(labels, scores):
    return gpuauc.roc_auc_score(labels, scores, backend="numba-cuda")


def loaded(target, array):
    """The address that the kernels read, and what is there."""
    column = read_numbers(array, "x")
    with target.backend.scope(column):
        column = target.backend.load(column)
        return column.values.__cuda_array_interface__["data"][0], target.backend.asarray(column)


CUBE = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
PACKED = {"cube": CUBE, "offset": CUBE[1:], "column": CUBE.ravel()[:, None], "one": CUBE[1, 1, 2:3]}
RECORDS = np.array([(0, x) for x in SCORES], [("flag", "u1"), ("score", "f4")])
SCATTERED = {
    "transposed": CUBE.transpose(2, 0, 1),
    "reversed": CUBE[::-1, 1:, ::-2],
    "broadcast": np.broadcast_to(CUBE[0, 0], (3, 5)),
    "misaligned field": RECORDS["score"],
    "one misaligned item": RECORDS["score"][:1],
}


@pytest.mark.parametrize("name", PACKED | SCATTERED)
def test_only_scattered_layouts_are_copied(target, name):
    values = (PACKED | SCATTERED)[name]
    array = Foreign(values)
    address, got = loaded(target, array)
    np.testing.assert_array_equal(got, values.ravel(), strict=True)
    assert (address == array.values.ctypes.data) == (name in PACKED)


def test_numba_arrays_and_their_views(target):
    array = cuda.to_device(CUBE)
    assert loaded(target, array)[0] == array.__cuda_array_interface__["data"][0]
    pairs = [(array[:, 2], CUBE[:, 2]), (array[1, 1, ::-1], CUBE[1, 1, ::-1])]
    pairs += [(cuda.to_device(x), x) for x in (np.asfortranarray(CUBE), SCATTERED["broadcast"])]
    for view, expected in pairs:
        np.testing.assert_array_equal(loaded(target, view)[1], expected.ravel(), strict=True)


def test_an_array_with_only_dlpack(target):
    array = Foreign(CUBE[:, ::2])

    class OnlyDLPack:
        shape, dtype = array.values.shape, array.values.dtype

        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, stream=None, **options):
            assert stream == 1
            return array.values.__dlpack__(**options)

    np.testing.assert_array_equal(loaded(target, OnlyDLPack())[1], CUBE[:, ::2].ravel())


def test_an_array_whose_interface_has_no_stream_is_waited_for_through_dlpack():
    array = Foreign(np.zeros_like(SCORES))
    private = streams.find(new_stream())

    class LikeJax:
        """Written on a private stream, which only its DLPack export orders others after."""

        shape, dtype = SCORES.shape, SCORES.dtype
        __cuda_array_interface__ = array.__cuda_array_interface__ | {"version": 2}

        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, stream=None, **options):
            assert stream == streams.LEGACY
            (written := streams.Event(timed=False)).record(private)
            streams.find(stream).wait_for(written)
            return array.values.__dlpack__(**options)

    private.enqueue(lambda: np.copyto(array.values, SCORES))
    assert auc(LABELS, LikeJax()) == AUC


def test_a_loaded_column_keeps_its_array_alive(target):
    column = read_numbers(array := Foreign(SCORES), "x")
    alive = weakref.ref(array)
    with target.backend.scope(column):
        column = target.backend.load(column)
        del array
        gc.collect()
        assert alive() is not None


@pytest.mark.parametrize("method", ["load", "to_float64"])
@pytest.mark.parametrize("is_read", [False, True])
def test_an_array_is_let_go_only_when_its_copy_is_done(target, method, is_read):
    events = []
    with target.backend.scope(read_numbers(SCORES, "x")):
        weakref.finalize(array := Foreign(SCORES[::2]), events.append, "let go")
        copy = getattr(target.backend, method)(read_numbers(array, "x"))
        streams.find(streams.LEGACY).enqueue(lambda: events.append("done"))
        del array
        gc.collect()
        if is_read:
            target.backend.asarray(copy)
            assert "let go" in events
    assert events == ["done", "let go"]


@pytest.mark.parametrize(
    ("score_stream", "label_stream"),
    [(new_stream(), new_stream()), (new_stream(), None), (None, new_stream()), (None, 2)],
)
def test_work_runs_on_the_scores_stream_after_all_writes(used_streams, score_stream, label_stream):
    labels = Foreign(np.zeros_like(LABELS), stream=label_stream)
    scores = Foreign(np.zeros_like(SCORES), stream=score_stream)
    labels.write_later(LABELS)
    scores.write_later(SCORES)
    assert auc(labels, scores) == AUC
    assert used_streams == {streams.find(score_stream or streams.LEGACY)}


def test_inputs_are_not_changed():
    labels, scores = Foreign(LABELS), Foreign(SCORES.astype(float) / 3)
    gpuauc.roc_auc_score(labels, scores, decimals=0, backend="numba-cuda")
    np.testing.assert_array_equal(scores.values, SCORES.astype(float) / 3)
    np.testing.assert_array_equal(labels.values, LABELS)


def test_work_runs_on_the_scores_gpu_and_leaves_the_current_one():
    with cuda.gpus[1]:
        pass
    with cuda.gpus[0]:
        assert auc(LABELS, Foreign(SCORES, gpu=1)) == AUC  # A launch refuses another GPU's memory.
        assert machine.device == 0


def test_host_data_goes_to_the_current_gpu(used_streams):
    with cuda.gpus[1]:
        assert auc(LABELS, SCORES) == AUC
    assert {stream.device for stream in used_streams} == {1}


def test_threads_that_have_no_context():
    def work(gpu):
        return auc(LABELS, Foreign(SCORES, gpu, stream=new_stream(gpu))), numba_api.contexts.stack

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [0, 1, 0, 1])) == [(AUC, [])] * 4


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"gpu": 1}, ValueError, "y_true is on GPU 1 but the other arguments are on GPU 0"),
        ({"mask": object()}, TypeError, "y_true is a masked device array"),
        ({"data": (8, False)}, ValueError, "y_true does not point to CUDA memory"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        auc(Foreign(LABELS, **options), Foreign(SCORES))


def test_a_full_gpu_is_a_memory_error_and_does_no_harm(monkeypatch):
    gc.collect()
    with cuda.gpus[0], monkeypatch.context() as patch:
        cuda.current_context().memory_manager.deallocations.clear()
        heap = memory.heaps()[0]
        patch.setattr(heap, "capacity", heap.used_bytes + 400)
        with pytest.raises(MemoryError, match=r"GPU 0 has no room for \d+ more bytes"):
            auc(LABELS, SCORES)
    assert auc(LABELS, SCORES) == AUC


def test_memory_whose_release_numba_has_put_off_counts_as_free(target):
    with target.backend.scope(read_numbers(SCORES, "x")):
        gc.collect()
        cuda.current_context().memory_manager.deallocations.clear()
        before, array = target.backend.free_memory(), cuda.device_array(1000, np.uint8)
        assert target.backend.free_memory() == before - 1000
        del array
        assert target.backend.free_memory() == before


def test_a_call_leaves_no_scratch_with_numba(target):
    with target.backend.scope(read_numbers(SCORES, "x")):
        gc.collect()
    with cuda.gpus[0]:
        before = free_bytes()
        assert auc(LABELS, SCORES) == AUC
        assert free_bytes() == before


def test_an_allocator_plugged_into_numba_need_not_say_what_is_free(target, monkeypatch):
    def unsupported():
        raise NotImplementedError

    with target.backend.scope(read_numbers(SCORES, "x")):
        monkeypatch.setattr(cuda.current_context().memory_manager, "get_memory_info", unsupported)
        assert target.backend.free_memory() == free_bytes()


def test_devices_are_listed(target):
    listed = target.backend.devices()
    assert (len(listed), listed[4]) == (6, "Mock H100, compute capability 9.0")


class CudaTensor(torch.Tensor):
    """torch's own code describes it, as if it were on GPU 1."""

    is_cuda, is_cpu, device = True, False, torch.device("cuda:1")


def on_gpu(tensor):
    copy = torch.from_numpy(allocate(tensor.nbytes, gpu=1)).view(tensor.dtype).view(tensor.shape)
    return copy.copy_(tensor).as_subclass(CudaTensor)


@pytest.fixture
def torch_gpu(monkeypatch):
    """torch has a current `stream`, and its allocator has `room` for each request."""
    state = SimpleNamespace(room=2**20, requests=0, error=torch.cuda.OutOfMemoryError("no room"))
    state.stream = SimpleNamespace(cuda_stream=new_stream(gpu=1))

    def empty(size, dtype, device):
        assert device == "cuda:1"
        if size > state.room:
            raise state.error
        state.requests += 1
        return on_gpu(torch.full((size,), 0xA5, dtype=dtype))

    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: state.stream)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: "native")
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda gpu: 700)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda gpu: 200)
    return state


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_tensors_use_torchs_stream_and_allocator(torch_gpu, used_streams, monkeypatch, dtype):
    matrix = on_gpu(torch.zeros(60, 2, dtype=dtype)).requires_grad_()
    stream = streams.find(torch_gpu.stream.cuda_stream)
    stream.enqueue(lambda: matrix.data[:, 1].copy_(torch.from_numpy(SCORES)))
    monkeypatch.setattr(machine, "failures", {"cudaMalloc": Status.OUT_OF_MEMORY})  # Numba's.
    assert auc(on_gpu(torch.from_numpy(LABELS)), matrix[:, 1]) == AUC
    assert used_streams == {stream}
    assert torch_gpu.requests > 0


def test_tensors_are_not_copied_and_their_pool_counts_as_free(target, torch_gpu):
    scores = on_gpu(torch.tensor(SCORES))
    assert loaded(target, scores)[0] == scores.data_ptr()
    with target.backend.scope(read_numbers(scores, "x")):
        assert target.backend.free_memory() == free_bytes(1) + 500


def test_a_full_torch_allocator_is_a_memory_error(torch_gpu):
    torch_gpu.room = 10
    with pytest.raises(MemoryError, match="no room"):
        auc(LABELS, on_gpu(torch.tensor(SCORES)))


def test_an_allocator_plugged_into_torch_has_no_statistics(target, torch_gpu, monkeypatch):
    def unsupported(gpu):
        raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats.")

    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: "pluggable")
    monkeypatch.setattr(torch.cuda, "memory_reserved", unsupported)
    scores = on_gpu(torch.tensor(SCORES))
    with target.backend.scope(read_numbers(scores, "x")):
        assert target.backend.free_memory() == free_bytes(1)
    torch_gpu.room, torch_gpu.error = 10, RuntimeError("std::bad_alloc")
    with pytest.raises(MemoryError, match="bad_alloc"):
        auc(LABELS, scores)
