"""Devices, streams and allocators, and copies ahead of the work."""

import sys
import threading
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import gpuauc
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32, UINT8
from gpuauc._inputs.read import read_numbers
from gpuauc._inputs.transfer import Origin

LABELS = np.array([1, 1, 0, 1, 0, 0, 1, 0, 0, 0], np.uint8)
SCORES = np.arange(10, 0, -1, dtype=np.float32)


def test_work_is_done_on_the_scores_device(emulator):
    device = emulator.cupy.cuda.Device
    with device(1):
        scores = emulator.place(np.repeat(SCORES, 2))[::2]
    for labels in (LABELS, emulator.place(LABELS)):
        assert gpuauc.roc_auc_score(labels, scores) == 20 / 24
        assert gpuauc.tie_table(labels, scores).pos.device == device(1)
    assert device() == device(0)


def foreign(array):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, owner=array)


@pytest.mark.parametrize("device", [0, 1])
def test_an_object_with_only_the_cuda_array_interface_is_read_in_place(emulator, device):
    backend = emulator.backend()
    with emulator.cupy.cuda.Device(device):
        scores = foreign(emulator.place(SCORES))
    assert gpuauc.roc_auc_score(LABELS, scores) == 20 / 24
    column = read_numbers(scores, "x")
    with emulator.watch() as usage, backend.scope(column):
        assert backend.load(column).values.device.id == device
    assert usage.peak_bytes == 0


def test_another_librarys_memory_is_not_let_go_while_kernels_may_read_it(emulator):
    column = read_numbers(foreign(emulator.place(SCORES.reshape(2, 5))), "x")
    with emulator.watch() as usage:
        view = emulator.backend().load(column).part(1, 3)
        assert usage.syncs == 0
        del view
        assert usage.syncs == 1


def test_an_update_waits_only_for_another_librarys_arrays(emulator):
    accumulator, scores = gpuauc.Accumulator(), emulator.place(SCORES)
    for batch, waits in [(scores, False), (foreign(scores), True)]:
        accumulator.update(emulator.place(LABELS), batch)
        with emulator.watch() as usage:
            accumulator.update(emulator.place(LABELS), batch)
        assert bool(usage.syncs) is waits


@pytest.mark.parametrize(
    ("library", "view", "copied"),
    [
        ("another", slice(1, None), False),
        ("another", slice(None, None, -1), True),
        ("jax.numpy", slice(1, None), True),
    ],
)
def test_a_view_is_copied_for_a_library_that_cannot_take_it(emulator, library, view, copied):
    xp, result = ModuleType(library), emulator.place(SCORES)[view]
    xp.from_dlpack = emulator.xp.from_dlpack
    restored = Origin(xp, result.device, on_gpu=True).restore(result)
    assert restored.tolist() == SCORES[view].tolist()
    assert (restored.allocation is not result.allocation) is copied


def test_a_result_for_torch_is_in_memory_that_torch_gave_it():
    """Its allocator heeds `Tensor.record_stream` for no other. Only its own can be resized."""
    torch, strict = pytest.importorskip("torch"), pytest.importorskip("array_api_strict")
    result = strict.asarray(SCORES)
    assert not torch.from_dlpack(result).untyped_storage().resizable()
    restored = Origin.of(torch.empty(0))._replace(on_gpu=True).restore(result)
    assert restored.untyped_storage().resizable()
    assert restored.tolist() == SCORES.tolist()


def test_calls_from_several_threads(emulator):
    scores, found = emulator.place(SCORES), []

    def work():
        found.extend(gpuauc.roc_auc_score(LABELS, scores) for _ in range(10))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [20 / 24] * 40


class FakeTorchCuda:
    """The names of ``torch.cuda`` that a scope uses, for a stream whose handle is 77."""

    class OutOfMemoryError(RuntimeError):
        pass

    def __init__(self):
        self.live, self.requests, self.room = {}, [], 2**30
        self.stream, self.allocator = 77, "native"

    def get_allocator_backend(self):
        return self.allocator

    def device(self, device):
        return nullcontext()

    def current_stream(self, device):
        return SimpleNamespace(cuda_stream=self.stream)

    def caching_allocator_alloc(self, size, device, stream):
        if size > self.room:
            raise self.OutOfMemoryError("CUDA out of memory.")
        self.requests.append((device, stream))
        self.live[len(self.requests)] = size
        return len(self.requests)

    def caching_allocator_delete(self, mem_ptr):
        del self.live[mem_ptr]

    def memory_reserved(self, device):
        if self.allocator == "pluggable":
            raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats.")
        return 5000

    def memory_allocated(self, device):
        return 2000


class FakeTensor:
    device = SimpleNamespace(index=1)

    def __init__(self, array=None):
        self._array = array

    def __dlpack__(self):
        raise NotImplementedError("The emulator reads the CUDA array interface instead.")

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    @property
    def __cuda_array_interface__(self):
        return self._array.__cuda_array_interface__


@pytest.fixture
def torch_cuda(monkeypatch):
    cuda = FakeTorchCuda()
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=FakeTensor, cuda=cuda))
    return cuda


def test_a_tensors_scope_borrows_torchs_device_stream_and_allocator(emulator, torch_cuda):
    backend, cuda = emulator.backend(), emulator.cupy.cuda
    with emulator.memory_cap(10**6):
        with backend.scope(Column(FakeTensor(), FLOAT32, on_gpu=True)):
            assert (cuda.Device().id, cuda.get_current_stream().ptr) == (1, 77)
            assert backend.free_memory() == 10**6 + 3000
            result = backend.load(Column(LABELS, UINT8))
            torch_cuda.room = 100
            with pytest.raises(MemoryError, match="CUDA out of memory"):
                backend.xp.zeros(1000)
        assert (cuda.Device().id, cuda.get_current_stream().ptr) == (0, 0)
        assert backend.free_memory() == 10**6 - LABELS.size
    backend.xp.zeros(1000)
    assert (torch_cuda.requests, torch_cuda.live) == ([(1, 77)], {1: LABELS.size})
    del result
    assert not torch_cuda.live


def test_a_tensor_is_waited_for_only_off_torchs_stream(emulator, torch_cuda):
    backend = emulator.backend()
    with emulator.cupy.cuda.Device(1), emulator.watch() as usage:
        column = Column(FakeTensor(emulator.place(SCORES)), FLOAT32, on_gpu=True)
        with backend.scope(column):
            backend.load(column)
        assert usage.syncs == 0
        backend.load(column)
        assert usage.syncs == 1


def chunks(n_chunks, taken):
    for i in range(n_chunks):
        taken.append(i)
        yield (read_numbers(np.full(1000, i, np.float32), "x"),)


def test_load_ahead_copies_one_chunk_ahead_in_two_buffers_and_never_syncs(emulator):
    taken = []
    with emulator.watch() as usage:
        for i, (column,) in enumerate(emulator.backend().load_ahead(chunks(6, taken))):
            assert taken[-1] == min(i + 1, 5)
            assert (column.values.host == i).all()
    assert (usage.syncs, usage.peak_bytes) == (0, 2 * 4000)


def test_load_ahead_opens_no_context_on_another_device(emulator):
    with emulator.cupy.cuda.Device(1), emulator.watch() as usage:
        assert len(list(emulator.backend().load_ahead(chunks(2, [])))) == 2
    assert usage.devices == {1}


def test_load_ahead_copies_while_the_caller_works(emulator, monkeypatch):
    allocate, staged = emulator.cupy.cuda.alloc_pinned_memory, threading.Semaphore(0)

    def noted(size):
        staged.release()
        return allocate(size)

    monkeypatch.setattr(emulator.cupy.cuda, "alloc_pinned_memory", noted)
    loading = emulator.backend().load_ahead(chunks(3, []))
    next(loading)
    assert staged.acquire(timeout=20)
    assert staged.acquire(timeout=20)  # The second chunk, which has not been asked for.
    loading.close()
    assert "gpuauc-upload" not in str(threading.enumerate())


def test_load_ahead_passes_on_errors_and_device_columns(emulator):
    on_device = read_numbers(emulator.place(SCORES), "x")

    def source():
        yield on_device, read_numbers(LABELS, "y")
        yield on_device, read_numbers(LABELS, "y")
        raise OSError("the file is gone")

    loading = emulator.backend().load_ahead(source())
    assert next(loading)[0].values is on_device.values
    with pytest.raises(OSError, match="the file is gone"):
        next(loading)
