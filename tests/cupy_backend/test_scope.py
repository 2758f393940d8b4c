"""Devices, streams and allocators, and copies ahead of the work."""

import sys
import threading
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


def test_work_is_done_on_the_scores_device(mock_gpu):
    from cupy.cuda import Device

    with Device(1):
        scores = mock_gpu.place(np.repeat(SCORES, 2))[::2]
    for labels in (LABELS, mock_gpu.place(LABELS)):
        assert gpuauc.roc_auc_score(labels, scores) == 20 / 24
        assert gpuauc.tie_table(labels, scores).pos.device == Device(1)
    assert Device() == Device(0)


def foreign(array):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, owner=array)


@pytest.mark.parametrize("card", ["small", "second"])
def test_an_object_with_only_the_cuda_array_interface_is_read_in_place(mock_gpu, card):
    backend = mock_gpu.backend()
    with mock_gpu.device(card):
        scores = foreign(mock_gpu.place(SCORES))
    assert gpuauc.roc_auc_score(LABELS, scores) == 20 / 24
    column = read_numbers(scores, "x")
    with mock_gpu.watch() as usage, backend.scope(column):
        assert backend.load(column).values.device == mock_gpu.device(card)
    assert usage.peak_bytes == 0


def test_another_librarys_memory_is_not_let_go_while_kernels_may_read_it(mock_gpu):
    column = read_numbers(foreign(mock_gpu.place(SCORES.reshape(2, 5))), "x")
    with mock_gpu.watch() as usage:
        view = mock_gpu.backend().load(column).part(1, 3)
        assert usage.syncs == 1  # CuPy's own, for the stream that the interface names.
        del view
        assert usage.syncs == 2


def test_an_update_waits_only_for_another_librarys_arrays(mock_gpu):
    accumulator, scores = gpuauc.Accumulator(), mock_gpu.place(SCORES)
    for batch, waits in [(scores, False), (foreign(scores), True)]:
        accumulator.update(mock_gpu.place(LABELS), batch)
        with mock_gpu.watch() as usage:
            accumulator.update(mock_gpu.place(LABELS), batch)
        assert bool(usage.syncs) is waits


@pytest.mark.parametrize(
    ("library", "view", "copied"),
    [
        ("another", slice(1, None), False),
        ("another", slice(None, None, -1), True),
        ("jax.numpy", slice(1, None), True),
    ],
)
def test_a_view_is_copied_for_a_library_that_cannot_take_it(mock_gpu, library, view, copied):
    xp, result = ModuleType(library), mock_gpu.place(SCORES)[view]
    xp.from_dlpack = mock_gpu.backend().xp.from_dlpack
    restored = Origin(xp, result.device, on_gpu=True).restore(result)
    assert restored.tolist() == SCORES[view].tolist()
    assert (restored.data.ptr != result.data.ptr) is copied


def test_a_result_for_torch_is_in_memory_that_torch_gave_it():
    """Its allocator heeds `Tensor.record_stream` for no other. Only its own can be resized."""
    torch, strict = pytest.importorskip("torch"), pytest.importorskip("array_api_strict")
    result = strict.asarray(SCORES)
    assert not torch.from_dlpack(result).untyped_storage().resizable()
    restored = Origin.of(torch.empty(0))._replace(on_gpu=True).restore(result)
    assert restored.untyped_storage().resizable()
    assert restored.tolist() == SCORES.tolist()


def test_calls_from_several_threads(mock_gpu):
    scores, found = mock_gpu.place(SCORES), []

    def work():
        found.extend(gpuauc.roc_auc_score(LABELS, scores) for _ in range(10))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [20 / 24] * 40


@pytest.fixture
def torch(mock_gpu, monkeypatch):
    """A stand-in with torch's own allocator, whose current stream on device 1 is no default one."""
    import cupy

    from tests.first_contact import fake_torch

    fake = fake_torch.module()
    with cupy.cuda.Device(1):
        fake.stream = cupy.cuda.Stream(non_blocking=True)
    fake.cuda.current_stream = lambda device: SimpleNamespace(cuda_stream=fake.stream.ptr)
    fake.cuda.get_allocator_backend = lambda: "native"
    fake.cuda.memory_reserved = lambda device: 5000
    fake.cuda.memory_allocated = lambda device: 2000
    monkeypatch.setitem(sys.modules, "torch", fake)
    return fake


def tensor_column(mock_gpu, torch):
    with mock_gpu.device("second"):
        return Column(torch.Tensor(mock_gpu.place(SCORES)), FLOAT32, on_gpu=True)


def test_the_stand_in_for_torch_offers_nothing_that_torch_lacks(mock_gpu):
    from tests.first_contact import fake_torch

    offered = {name for name in dir(fake_torch.Cuda) if not name.startswith("_")}
    assert offered <= set(dir(pytest.importorskip("torch").cuda))


def test_a_tensors_scope_borrows_torchs_device_stream_and_allocator(mock_gpu, torch):
    from cupy import cuda

    def refuse():
        raise torch.cuda.OutOfMemoryError("CUDA out of memory.")

    backend = mock_gpu.backend()
    with backend.scope(tensor_column(mock_gpu, torch)):
        assert (cuda.Device().id, cuda.get_current_stream().ptr) == (1, torch.stream.ptr)
        assert backend.free_memory() == cuda.runtime.memGetInfo()[0] + 3000
        result = backend.load(Column(LABELS, UINT8))
        torch.cuda.failure = refuse
        with pytest.raises(MemoryError, match="CUDA out of memory"):
            backend.xp.zeros(1000)
    assert (cuda.Device().id, cuda.get_current_stream().ptr) == (0, 0)
    backend.xp.zeros(1000)
    assert torch.cuda.streams == {torch.stream.ptr}
    assert list(torch.cuda.live) == [result.values.data.ptr]
    del result
    assert not torch.cuda.live


def test_a_tensor_is_waited_for_only_off_torchs_stream(mock_gpu, torch):
    backend, column = mock_gpu.backend(), tensor_column(mock_gpu, torch)
    with mock_gpu.device("second"), mock_gpu.watch() as usage:
        with backend.scope(column):
            backend.load(column)
        assert usage.syncs == 0
        backend.load(column)
        assert usage.syncs == 1


def chunks(n_chunks, taken):
    for i in range(n_chunks):
        taken.append(i)
        yield (read_numbers(np.full(1000, i, np.float32), "x"),)


def test_load_ahead_copies_one_chunk_ahead_in_two_buffers_and_never_syncs(mock_gpu):
    taken, copies = [], mock_gpu.backend().xp.empty((6, 1000), dtype=np.float32)
    with mock_gpu.watch() as usage:
        for i, (column,) in enumerate(mock_gpu.backend().load_ahead(chunks(6, taken))):
            assert taken[-1] == min(i + 1, 5)
            copies[i] = column.values
    assert (usage.syncs, usage.peak_bytes) == (0, 2 * 4096)
    assert (np.arange(6) == copies.get().T).all()


def test_load_ahead_opens_no_context_on_another_device(mock_gpu):
    with mock_gpu.device("second"), mock_gpu.watch() as usage:
        assert len(list(mock_gpu.backend().load_ahead(chunks(2, [])))) == 2
    assert usage.devices == {1}


def test_load_ahead_copies_while_the_caller_works(mock_gpu, monkeypatch):
    import cupy

    allocate, staged = cupy.cuda.alloc_pinned_memory, threading.Semaphore(0)

    def noted(size):
        staged.release()
        return allocate(size)

    monkeypatch.setattr(cupy.cuda, "alloc_pinned_memory", noted)
    loading = mock_gpu.backend().load_ahead(chunks(3, []))
    next(loading)
    assert staged.acquire(timeout=20)
    assert staged.acquire(timeout=20)  # The second chunk, which has not been asked for.
    loading.close()
    assert "gpuauc-upload" not in str(threading.enumerate())


def test_load_ahead_passes_on_errors_and_device_columns(mock_gpu):
    on_device = read_numbers(mock_gpu.place(SCORES), "x")

    def source():
        yield on_device, read_numbers(LABELS, "y")
        yield on_device, read_numbers(LABELS, "y")
        raise OSError("the file is gone")

    loading = mock_gpu.backend().load_ahead(source())
    assert next(loading)[0].values is on_device.values
    with pytest.raises(OSError, match="the file is gone"):
        next(loading)
