"""JAX arrays that DLPack cannot describe: sharded, replicated, traced, or on a TPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gpuauc
from gpuauc._inputs import transfer
from tests.core.processes import run_script

LABELS, SCORES = [1, 1, 0, 1, 0, 0, 1, 0, 0, 0], [9, 8, 7, 6, 5, 5, 5, 2, 1, 0]
AUC = (6 + 6 + 5 + 4) / 24

TWO_DEVICES = f"""
import warnings, jax, numpy as np, gpuauc
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from gpuauc._inputs import read
warnings.simplefilter("error")
mesh = Mesh(np.array(jax.devices()), ("rows",))
assert mesh.size == 2

for x64 in (False, True):
    jax.config.update("jax_enable_x64", x64)
    for spec in (PartitionSpec("rows"), PartitionSpec()):
        def place(values, dtype):
            return jax.device_put(jax.numpy.array(values, dtype), NamedSharding(mesh, spec))
        labels, scores = place({LABELS}, "int32"), place({SCORES}, "bfloat16")
        assert gpuauc.roc_auc_score(labels, scores) == {AUC}
        _, tpr, _ = gpuauc.roc_curve(labels, scores, drop_intermediate=False)
        assert (4 * tpr).tolist() == [0, 1, 2, 2, 3, 4, 4, 4, 4]  # Nine do not divide by two.
        assert isinstance(tpr, jax.Array) == x64
        assert (scores.sum() * tpr).shape == (9,)
        accumulator = gpuauc.Accumulator()
        accumulator.update(labels, scores)
        assert accumulator.compute() == {AUC}

# On GPUs the shards are gathered on the first.
read.is_on_cuda = lambda array: True
column = read.read_numbers(jax.device_put(scores, NamedSharding(mesh, PartitionSpec("rows"))), "x")
assert column.on_gpu and column.values.devices() == {{jax.devices()[0]}}
print(column.values.astype(int).tolist())
"""


def test_sharded_and_replicated_arrays():
    assert run_script(TWO_DEVICES, JAX_NUM_CPU_DEVICES="2") == str(SCORES)


def test_a_tpus_array_goes_through_the_host(monkeypatch):
    labels, scores = jnp.array(LABELS), jnp.array(SCORES, jnp.bfloat16)
    monkeypatch.setattr(transfer, "_warned_of_host_copy", False)
    monkeypatch.setattr(type(scores), "platform", lambda self: "tpu")
    with pytest.raises(BufferError, match="tpu"):
        scores.__dlpack_device__()
    with pytest.warns(UserWarning, match="not CUDA's, so it is copied to the host"):
        assert gpuauc.roc_auc_score(labels, scores) == AUC
    with jax.enable_x64():
        assert gpuauc.tie_table(labels, scores).pos.tolist() == [1, 1, 0, 1, 1, 0, 0, 0]


def test_a_tracer_is_named():
    with pytest.raises(TypeError, match=r"y_score is a JAX tracer.*outside jit"):
        jax.jit(lambda scores: gpuauc.roc_auc_score(LABELS, scores))(np.float32(SCORES))
