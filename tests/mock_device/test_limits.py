"""Each card refuses what its driver would."""

import numpy as np
import pytest

KB = 1024


@pytest.mark.parametrize(
    ("card", "capability", "shared_kb", "blocks_of_256", "blocks_of_32_kb"),
    [("t4", "75", 64, 4, 2), ("rtx4090", "89", 99, 6, 3), ("h100", "90", 227, 8, 6)],
)
def test_shared_memory_and_occupancy(
    mock_device,
    monkeypatch,
    cupy,
    sample,
    card,
    capability,
    shared_kb,
    blocks_of_256,
    blocks_of_32_kb,
):
    mock_device.plug_in(monkeypatch, card)
    assert cupy.cuda.Device().compute_capability == capability
    reach, out = sample("reach"), cupy.empty(1, np.int32)
    resident = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
    assert reach.shared_size_bytes == KB
    assert resident(reach.kernel.ptr, 256, 0) == blocks_of_256
    assert resident(reach.kernel.ptr, 32, 31 * KB) == blocks_of_32_kb

    most = (shared_kb - 1) * KB
    with pytest.raises(RuntimeError, match="not opted in"):
        reach((1,), (2,), (out, 1), shared_mem=47 * KB + 1)
    with pytest.raises(RuntimeError, match="do not fit"):
        reach.max_dynamic_shared_size_bytes = most + 1
    reach.max_dynamic_shared_size_bytes = most
    reach((1,), (2,), (out, most), shared_mem=most)
    assert out.item() == 42
    assert resident(reach.kernel.ptr, 32, most) == 1


def test_threads_registers_and_grids(mock_device, monkeypatch, cupy, sample):
    mock_device.plug_in(monkeypatch, "t4")
    hoard, values = sample("hoard"), cupy.asarray(np.arange(60.0))
    assert hoard.num_regs >= 120
    with pytest.raises(RuntimeError, match="OUT_OF_RESOURCES"):
        hoard((1,), (1024,), (values,))
    for grid, block in [((1,), (1025,)), ((1, 65536), (1,)), ((2**31,), (1,))]:
        with pytest.raises(RuntimeError, match="INVALID_VALUE"):
            hoard(grid, block, (values,))
    with pytest.raises(RuntimeError, match="INVALID_VALUE"):
        sample("copy_vector")((1,), (129,), (values, 0, values))
    hoard((1,), (1,), (values,))
    assert values.tolist() == list(range(59, -1, -1))


def test_memory_is_poisoned_counted_and_capped(mock_device, cupy):
    with mock_device.memory_cap(2**20), mock_device.watch() as usage:
        held = cupy.empty(2**19, np.uint8)
        assert set(held.get()) == {0xA5}
        assert cupy.cuda.runtime.memGetInfo()[0] == 2**19
        with pytest.raises(MemoryError):
            cupy.empty(2**19 + 1, np.uint8)
        with pytest.raises(MemoryError):
            held.sort()  # It takes a second buffer, and a little more.
    assert (usage.peak_bytes, usage.syncs, usage.sorts) == (2**19, 1, [])


def test_memory_outside_the_pool_is_counted_too(mock_device, cupy):
    with mock_device.watch() as usage:
        pooled = cupy.empty(1000, np.uint8)
        for _ in range(2):
            cupy.cuda.Memory(5000)
        del pooled
    assert (usage.peak_bytes, usage.frees) == (1024 + 5000, 2)


def test_unplugged_it_is_no_gpu_to_the_library(mock_device, monkeypatch):
    import gpuauc

    monkeypatch.setattr(mock_device.machine, "plugged_in", False)
    assert "cupy" not in gpuauc.available_backends()
