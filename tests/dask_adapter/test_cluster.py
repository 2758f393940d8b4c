"""A real cluster of two worker processes, on loopback."""

import os
import signal
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin, get_task_stream

import gpuauc
from gpuauc._process import progress
from gpuauc.dask import average_precision_score, roc_auc_score
from tests.compute import cases

N = 400_000


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        Client(cluster) as client,
        gpuauc.config_context(backend="numpy"),
    ):
        yield client


@pytest.fixture
def data(rng):
    return cases.make("logits", rng, N)


def test_no_task_gets_all_the_rows_and_the_client_gets_none(client, data):
    y, s = client.persist([da.from_array(column, N // 8) for column in data])
    with get_task_stream(client) as stream:
        assert roc_auc_score(y, s) == cases.exact_auc(*data)

    def result_bytes(kind):
        sizes = {task["key"]: task["nbytes"] for task in stream.data}
        return [sizes[key] for key in sorted(key for key in sizes if kind in key[0])]

    into_each_count = np.reshape(result_bytes("gpuauc-piece"), (-1, 8)).sum(axis=1)
    assert into_each_count == pytest.approx([5 * N / 4] * 4, rel=0.05)
    assert max(result_bytes("gpuauc-count")) < 1000


def test_a_shuffled_dataframe_with_weights(client, data, rng):
    frame = pd.DataFrame({"y": data[0], "s": data[1], "w": rng.random(N), "user": np.arange(N) % 9})
    rows = dd.from_pandas(frame, 4).shuffle("user")
    found = average_precision_score(rows.y, rows.s, sample_weight=rows.w)
    expected = cases.reference("average_precision_score", *data, frame.w)
    assert found == pytest.approx(expected, abs=1e-12)
    with pytest.raises(ValueError, match="different orders"):
        roc_auc_score(rows.y.values, rows.s.values)
    kept = rows.persist()
    assert roc_auc_score(kept.y, kept.s.values) == cases.exact_auc(*data)


def test_a_task_that_fails_raises_in_the_caller(client):
    with pytest.raises(TypeError, match="y_score has dtype complex128"):
        roc_auc_score(da.ones(10, chunks=5), da.ones(10, chunks=5, dtype=complex))


def test_ctrl_c_leaves_no_work_on_the_cluster(client, data, monkeypatch):
    def interrupt(self, amount=1):
        raise KeyboardInterrupt

    monkeypatch.setattr(progress.Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        roc_auc_score(*(da.from_array(column, N // 8) for column in data))
    deadline = time.monotonic() + 60
    while any("gpuauc-" in str(key) for key in list(client.cluster.scheduler.tasks)):
        assert time.monotonic() < deadline, caught
        time.sleep(0.05)


def test_a_worker_killed_midway_changes_nothing(client, data, tmp_path):
    marker = tmp_path / "killed"

    class DieOnce(WorkerPlugin):
        """The first worker to start on a range dies, with all the pieces that it holds."""

        def transition(self, key, start, finish, **details):
            if finish == "executing" and "gpuauc-count" in str(key):
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    before = set(client.scheduler_info()["workers"])
    client.register_plugin(DieOnce())
    assert roc_auc_score(*(da.from_array(column, N // 8) for column in data)) == cases.exact_auc(
        *data
    )
    assert len(before - set(client.scheduler_info()["workers"])) == 1
