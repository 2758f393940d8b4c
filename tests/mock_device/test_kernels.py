"""Translated kernels compute what CUDA's manuals say, and faulty ones fail."""

import numpy as np
import pytest

from tests.mock_device import ptx


def test_shuffles_votes_and_matches(cupy, sample, rng):
    values, out = rng.integers(0, 1000, 64, np.uint32), cupy.empty((9, 64), np.uint32)
    sample("talk")((1,), (64,), (cupy.asarray(values), out))
    for thread, found in enumerate(out.get().T.tolist()):
        lane, warp = thread % 32, values[thread // 32 * 32 :][:32].tolist()
        assert found == [
            warp[7],
            warp[lane - 3 if lane >= 3 else lane],
            warp[lane + 3 if lane % 8 < 5 else lane],
            warp[lane ^ 5],
            sum(value % 2 << i for i, value in enumerate(warp)),
            sum((value % 5 == warp[lane] % 5) << i for i, value in enumerate(warp)),
            16 <= thread < 32,
            not 32 <= thread < 48,
            (values % 2).sum(),
        ]


def test_vector_loads_and_atomics_in_blocks_of_1024(cupy, sample, rng):
    values = rng.integers(0, 2**32, (3 * 1024, 4), np.uint32)
    whole, real = cupy.zeros(2, np.uint64), cupy.zeros(1)
    sample("total")((3,), (1024,), (cupy.asarray(values), whole, real))
    assert whole.tolist() == [values.sum(dtype=np.uint64), values[:, 3].max()]
    assert real.item() == pytest.approx(values[:, 0].sum(dtype=float) / 3, rel=1e-13)


def test_integer_intrinsics_and_directed_rounding(cupy, sample, rng):
    values = rng.integers(0, 2**64, 64, np.uint64) >> rng.integers(0, 4, 64, np.uint64) * 15
    values[:2] = 0, 2**64 - 1
    out = cupy.empty((9, 64), np.uint64)
    sample("twiddle")((1,), (64,), (cupy.asarray(values), out))
    for a, b, found in zip(values.tolist(), values[::-1].tolist(), out.get().T, strict=True):
        dropped = max(a.bit_length() - 53, 0)
        assert found.tolist() == [
            a.bit_count(),
            64 - a.bit_length(),
            (a & -a).bit_length(),
            int(f"{a:064b}"[::-1], 2),
            a * b >> 64,
            a // (b >> 40 | 1),
            (a - (a >> 63 << 64) >> b % 64) % 2**64,
            a % 2**32 >> 8 | b % 256 << 24,
            a >> dropped << dropped,
        ]


@pytest.mark.parametrize("name", ["exp", "log", "sqrt"])
def test_cudas_own_mathematics_agrees_with_numpys(cupy, rng, name):
    """NVIDIA's library builds these of many small instructions, to within a last bit."""
    values = np.concatenate([rng.random(500) * 700, [5e-324, 1, np.inf, np.nan]])
    found = getattr(cupy, name)(cupy.asarray(values)).get()
    np.testing.assert_allclose(found, getattr(np, name)(values), rtol=5e-16)


def test_cupys_kernels_flush_float32_subnormals_and_its_copies_do_not(cupy):
    tiny = cupy.asarray(np.array([1e-45], np.float32))
    assert (tiny == 0).tolist() == [True]
    assert tiny.astype(np.float64).tolist() == [0]
    assert tiny.copy().get()[0] > 0


@pytest.mark.parametrize(
    ("source", "offset", "message"),
    [
        (lambda array: array, 4, "a misaligned address"),
        (lambda array: None, 0, "outside this device's memory"),
        (lambda array: 2**20, 0, "outside this device's memory"),
    ],
)
def test_a_bad_address_fails(cupy, sample, source, offset, message):
    array, out = cupy.asarray(np.arange(8, dtype=np.uint32)), cupy.empty(4, np.uint32)
    sample("copy_vector")((1,), (1,), (source(array), offset, out))
    with pytest.raises(RuntimeError, match=f"copy_vector: block 0, thread 0: .*{message}"):
        cupy.cuda.Device().synchronize()
    sample("copy_vector")((1,), (1,), (array, 16, out))
    assert out.tolist() == [4, 5, 6, 7]


def test_another_devices_memory_is_out_of_reach(cupy, sample):
    with cupy.cuda.Device(1):
        elsewhere = cupy.zeros(4, np.uint32)
    sample("copy_vector")((1,), (1,), (elsewhere.data.ptr, 0, cupy.empty(4, np.uint32)))
    with pytest.raises(RuntimeError, match="outside this device's memory"):
        cupy.cuda.Device().synchronize()


def test_an_overrun_of_shared_memory_and_a_deadlock_fail(cupy, sample):
    out = cupy.zeros(1, np.int32)
    sample("reach")((1,), (2,), (out, 101), shared_mem=100)
    with pytest.raises(RuntimeError, match="outside shared memory"):
        out.get()
    sample("wait_apart")((1,), (32,), (out, 1))
    with pytest.raises(RuntimeError, match="deadlock"):
        cupy.cuda.Device().synchronize()
    sample("wait_apart")((1,), (32,), (out, 0))
    assert out.item() == 1


@pytest.mark.parametrize(
    "instruction",
    ["tex.1d.v4.s32.s32 {%r0}, [%r0]", "add.sat.s32 %r0, %r0, 1", "add.f16x2 a, a, a"],
)
def test_an_unknown_instruction_is_named_and_not_guessed_at(instruction):
    with pytest.raises(NotImplementedError, match=instruction.split()[0]):
        ptx.translate(f".entry kernel() {{ {instruction}; }}")
