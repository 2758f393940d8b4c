import copy
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuauc
from tests.streaming.data import KINDS, batches, fed, sample

FIXTURES = Path(__file__).with_name("version_1")


def _through_a_file(accumulator, tmp_path, backend):
    accumulator.save(tmp_path / "state")
    assert [path.name for path in tmp_path.iterdir()] == ["state"]
    return type(accumulator).load(tmp_path / "state", backend=backend)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "restore",
    [_through_a_file, lambda state, *_: pickle.loads(pickle.dumps(state))],
    ids=["file", "pickle"],
)
def test_a_restored_stream_goes_on_as_the_original(make, target, rng, tmp_path, restore, weighted):
    columns = *sample(rng, 2000), *[rng.integers(0, 4, 2000)] * weighted
    parts = batches(rng, 4, *columns)
    original = restore(make(), tmp_path, target.name)
    restored = restore(fed(original, target, parts[:2]), tmp_path, target.name)
    assert restored.compute() == original.compute()
    assert fed(restored, target, parts[2:]).compute() == fed(original, target, parts[2:]).compute()


def test_a_restored_window_drops_its_oldest_rows_first(backend):
    accumulator = gpuauc.WindowAccumulator(3, backend=backend)
    accumulator.update([0, 0, 0], [9.0, 9.0, 9.0])
    accumulator.update([0, 1], [1.0, 2.0])
    restored = copy.deepcopy(accumulator)
    restored.update([0], [0.0])
    assert (accumulator.compute(), restored.compute()) == (0.5, 1.0)


@pytest.mark.parametrize("labels", [("no", "yés"), (b"\x00n", b"\xffy"), (-2.0, 7.0)])
def test_options_and_labels_are_stored(labels, tmp_path):
    accumulator = gpuauc.Accumulator(pos_label=labels[1], decimals=0, nan_policy="omit")
    accumulator.update(list(labels), [0.0, 1.0])
    restored = _through_a_file(accumulator, tmp_path, None)
    restored.update(list(labels), [0.9, np.nan])
    assert restored.compute() == 0.75
    with pytest.raises(ValueError, match="more than two labels"):
        restored.update([5], [0.0])


def test_bad_input_that_a_gpu_counted_is_stored(mocked, tmp_path):
    accumulator = fed(gpuauc.Accumulator(backend="cupy"), mocked, [([0, 1], [np.nan, 1.0])])
    with pytest.raises(ValueError, match="y_score has 1 NaN"):
        _through_a_file(accumulator, tmp_path, "numpy").compute()


# Each was given these batches, the second with weights of 2, and pos_label="y", ignore_index="?":
#     labels n y ? n    float32 scores .25 .5 9 .75
#     labels y n        float16 scores 1 .125
@pytest.mark.parametrize("suffix", ["npz", "pickle"])
@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("Accumulator", 11 / 12, 11 / 15),
        ("BinnedAccumulator", 11 / 12, 11 / 15),  # With the default bins.
        ("WindowAccumulator", 1.0, 2 / 3),  # WindowAccumulator(3, 100, (0, 2))
    ],
)
def test_version_1_still_loads(kind, before, after, suffix):
    path = FIXTURES / f"{kind}.{suffix}"
    cls = getattr(gpuauc, kind)
    accumulator = cls.load(path) if suffix == "npz" else pickle.loads(path.read_bytes())
    assert type(accumulator) is cls
    assert accumulator.compute() == pytest.approx(before, abs=1e-11)
    accumulator.update(["n"], [1.5])
    assert accumulator.compute() == pytest.approx(after, abs=1e-11)


def _rewritten(tmp_path, kind, change):
    with np.load(FIXTURES / f"{kind}.npz", allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays["header"]))
    change(header, arrays)
    np.savez(tmp_path / "state.npz", **arrays | {"header": json.dumps(header)})
    return tmp_path / "state.npz"


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("Accumulator", lambda h, a: h.update(version=3), "format version 3, .* upgrade gpuauc"),
        ("Accumulator", lambda h, a: h.update(format="other"), "is not a saved gpuauc"),
        ("Accumulator", lambda h, a: h.pop("found"), "is damaged: it lacks 'found'"),
        ("Accumulator", lambda h, a: a.pop("float32.scores"), "is damaged: it lacks 'float32"),
        ("Accumulator", lambda h, a: a.update({"float32.scores": [1.0]}), "is damaged: an array"),
        ("BinnedAccumulator", lambda h, a: a["histogram.bins"].fill(2**19), "is damaged: an array"),
        ("BinnedAccumulator", lambda h, a: a["histogram.totals"].fill(-1), "is damaged: an array"),
        ("WindowAccumulator", lambda h, a: a["window.classes"].fill(3), "is damaged: an array"),
        ("WindowAccumulator", lambda h, a: h["options"].update(window=0), "is damaged: window"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, kind, change, message):
    with pytest.raises(ValueError, match=rf"state\.npz .*{message}"):
        getattr(gpuauc, kind).load(_rewritten(tmp_path, kind, change))


def test_a_truncated_file_is_refused_and_a_flipped_byte_never_changes_the_result(tmp_path):
    whole, path = (FIXTURES / "Accumulator.npz").read_bytes(), tmp_path / "state.npz"
    for size in range(0, len(whole), 97):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"state\.npz is truncated"):
            gpuauc.Accumulator.load(path)
    outcomes = set()
    for at in range(0, len(whole), 3):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            outcomes.add(round(gpuauc.Accumulator.load(path).compute(), 9))
        except ValueError as error:
            outcomes.add(str(error).startswith(str(path)))
    assert outcomes == {round(11 / 12, 9), True}


class _Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"label,score\n0,0.5\n"),
        lambda file: pickle.dump(_Trap(), file),
        lambda file: np.save(file, np.arange(3)),
        lambda file: np.savez(file, scores=np.arange(3)),
        lambda file: np.savez(file, header=np.arange(3)),
        lambda file: np.savez(file, header=np.array([_Trap()])),
    ],
)
def test_a_foreign_file_is_refused(tmp_path, write):
    with open(tmp_path / "other.npz", "wb") as file:
        write(file)
    with pytest.raises(ValueError, match=r"other\.npz is .*not a saved gpuauc accumulator"):
        gpuauc.Accumulator.load(tmp_path / "other.npz")


def test_a_file_of_another_kind_is_named():
    with pytest.raises(ValueError, match="saved by BinnedAccumulator, so Accumulator cannot"):
        gpuauc.Accumulator.load(FIXTURES / "BinnedAccumulator.npz")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"PK")
        raise OSError("No space left on device")

    (tmp_path / "state.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space left"):
        KINDS["exact"]().save(tmp_path / "state.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="needs Linux's unnamed files")
def test_a_killed_save_leaves_only_the_old_file(tmp_path):
    (tmp_path / "state.npz").write_bytes(b"old")
    code = (
        "import os, sys, gpuauc; os.fsync = lambda _: os.kill(os.getpid(), 9); "
        "gpuauc.Accumulator().save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "state.npz"]).returncode == -9
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_without_unnamed_files_a_later_save_removes_what_a_killed_one_left(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    left, in_use, foreign = (
        tmp_path / f".a[1].npz.{middle}.tmp" for middle in ("0123456789ab", "ba9876543210", "mine")
    )
    for path in (left, in_use, foreign):
        path.touch()
        os.utime(path, None if path is in_use else (0, 0))
    KINDS["exact"]().save(tmp_path / "a[1].npz")
    assert set(tmp_path.iterdir()) == {in_use, foreign, tmp_path / "a[1].npz"}


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere/state\.npz'"):
        KINDS["exact"]().save(tmp_path / "nowhere" / "state.npz")


def test_saving_through_a_link_keeps_the_link_and_the_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    gpuauc.Accumulator.load(FIXTURES / "Accumulator.npz").save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert gpuauc.Accumulator.load(tmp_path / "real").compute() == pytest.approx(11 / 12)


# Both have the default bins, and the window is of 8 rows. Each was given this batch:
#     labels 0 1 0 1 0 1    float64 scores -3 .25 .9996 .9999 1-1e-9 7
@pytest.mark.parametrize("kind", ["BinnedAccumulator", "WindowAccumulator"])
def test_version_1_keeps_the_bins_that_its_rows_were_counted_in(kind, target, tmp_path):
    old = getattr(gpuauc, kind).load(FIXTURES / f"{kind}-near-one.npz", backend=target.name)
    assert old.bounds() == (5 / 9, 6 / 9)
    assert old.table().scores.tolist() == [7, 1, 1 - 2**-11, 0.25, -3]
    # A matrix is still pooled. Each new positive shares a bin with an old negative.
    fed(old, target, [([[1, 1]], [[1 - 1e-10, 0.99955]])])
    assert _through_a_file(old, tmp_path, target.name).bounds() == (8 / 15, 11 / 15)
    with pytest.warns(UserWarning, match="saved with coarser bins"):
        old.compute()
    if kind == "BinnedAccumulator":
        old.reset()
    old.update([0, 1] * 3, [0.9996, 0.9999] * 3)
    assert old.bounds()[0] == old.bounds()[1]


def test_version_1_merges_with_a_new_accumulator_either_way():
    for order in (1, -1):
        new = gpuauc.BinnedAccumulator()
        new.update([1, 1], [1 - 1e-10, 0.99955])
        first, second = [new, type(new).load(FIXTURES / "BinnedAccumulator-near-one.npz")][::order]
        assert first.merge(second).bounds() == (8 / 15, 11 / 15)


def test_a_matrix_is_pooled_only_when_asked_and_that_is_stored(make, rng, tmp_path):
    labels, scores = sample(rng, 600)
    flat, pooled = make(), make(average="micro")
    flat.update(labels.reshape(2, 30, 10), scores.reshape(2, 30, 10))
    flat, pooled = (_through_a_file(each, tmp_path, None) for each in (flat, pooled))
    for shape in [(200, 3), (1, 600)]:
        with pytest.raises(ValueError, match='average="micro"'):
            flat.update(labels.reshape(shape), scores.reshape(shape))
    pooled.update(labels.reshape(200, 3), scores.reshape(200, 3))
    assert pooled.compute() == flat.compute()
    with pytest.raises(ValueError, match="average must be one of 'micro', None"):
        make(average="macro")
