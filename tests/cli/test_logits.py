"""--normalization, and matrices of labels."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics

from gpuauc._cli.readers.predictions import Request, read_predictions
from tests.cli.samples import save

NAMES = ["low", "medium", "high"]
CLASSES = ("--label=kind", *(f"--class={name}={name}" for name in NAMES))
ITEM = ("--label=y", "--score=z[1]")
SOFTMAX, NONE = "--normalization=softmax", "--normalization=none"


@pytest.fixture
def frame(command, rng):
    code = rng.integers(0, 3, 200)
    z = rng.normal(2 * np.eye(3)[code]) + rng.normal(0, 4, (200, 1))
    columns = {"code": code, "kind": np.take(NAMES, code), "y": (code == 1) * 1, "z": z.tolist()}
    return pd.DataFrame(z, columns=NAMES).assign(**columns, id=range(200))


def saved(frame, form):
    if form == "npz":
        np.savez("p.npz", y=frame.y, z=frame[NAMES].to_numpy())
    elif form.startswith("spark"):
        dense = form.endswith("jsonl")
        vectors = [
            {"type": 1, "size": None, "indices": None, "values": z}
            if dense or row % 2
            else {"type": 0, "size": 3, "indices": [0, 1, 2], "values": z}
            for row, z in enumerate(frame.z)
        ]
        return saved(frame.assign(z=vectors), form.split()[1])
    elif form == "jsonl":
        save("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")), "p.jsonl")
    elif form == "joined":
        frame[["id", "y"]].to_csv("p.csv")
        frame[["id", "z"]][::-1].to_parquet("p.parquet")
        return "p.csv", "--join=p.parquet", "--on=id"
    elif form == "pooled":
        return *saved(frame[:90], "csv"), *saved(frame[90:], "parquet")
    else:
        getattr(frame, f"to_{form}")(f"p.{form}")
    return (f"p.{form}",)


@pytest.mark.parametrize(
    "form", ["csv", "parquet", "jsonl", "npz", "spark parquet", "spark jsonl", "joined", "pooled"]
)
def test_an_item_of_a_list_of_logits(command, frame, form):
    files, right = saved(frame, form), softmax(frame[NAMES], axis=1)[:, 1]
    assert "--normalization softmax if the list" in command.refusal(*files, *ITEM)
    model = command.score(*files, *ITEM, SOFTMAX, "--threshold=0.5")["models"]["z[1]"]
    assert model["auc"] == pytest.approx(metrics.roc_auc_score(frame.y, right))
    assert model["at_threshold"]["tp"] == frame.y[right >= 0.5].sum()
    as_given = command.score(*files, *ITEM, NONE)["models"]["z[1]"]["auc"]
    assert as_given == pytest.approx(metrics.roc_auc_score(frame.y, frame.medium))


def test_columns_of_logits_in_any_order(command, frame):
    frame.loc[7, "high"] = None
    files, kept = saved(frame, "csv"), frame.dropna()
    assert "--normalization softmax if the columns" in command.refusal(*files, *CLASSES)
    for flag, scores in ((SOFTMAX, softmax(kept[NAMES], axis=1)), (NONE, kept[NAMES].to_numpy())):
        found = command.score(*files, *CLASSES, flag, "--nan-policy=omit")
        truth = np.eye(3)[kept.code]
        each = [found["classes"][name]["auc"] for name in NAMES]
        assert each == pytest.approx(metrics.roc_auc_score(truth, scores, average=None))
        micro = metrics.roc_auc_score(truth, scores, average="micro")
        assert found["averages"]["micro"]["auc"] == pytest.approx(micro)


def test_confident_rows_do_not_tie(command):
    leads = [-math.inf, -2000, -900, -1, 0, 1e-18, 40, 41, 41, 900, 2000, math.inf]
    np.savez("p.npz", y=np.arange(12) % 2, z=np.column_stack([np.zeros(12), leads]))
    request = Request(["p.npz"], ["y"], ["z[1]"], normalization="softmax")
    found = read_predictions(request).scores["z[1]"]
    np.testing.assert_array_equal(np.sign(np.diff(found)), np.sign(np.diff(leads)))
    assert found == pytest.approx([0, 0, 0, 1 / (1 + math.e), 0.5, 0.5, *[1] * 6], abs=1e-14)
    assert (found[0], found[-1]) == (0, 1)
    with pytest.raises(MemoryError, match="needs all the logits in memory"):
        read_predictions(request._replace(memory=1000))


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
def test_lists_that_are_missing_or_short(command, form):
    frame = pd.DataFrame({"y": [0, 1, 1, 0], "z": [[0, 2, 9], [0, 1.5, -9], None, [1, 2, None]]})
    found = command.score(*saved(frame, form), *ITEM, SOFTMAX, "--nan-policy=omit")
    assert (found["models"]["z[1]"]["auc"], found["counts"]["n_omitted"]) == (1, 2)
    frame.at[3, "z"] = [1, 2]
    assert "in row 4 of" in command.refusal(*saved(frame, form), *ITEM, SOFTMAX)


def test_a_lone_logit_needs_no_softmax_and_has_none(command, frame):
    files = saved(frame.assign(z=frame[["medium"]].to_numpy().tolist()), "parquet")
    for name in ("z[0]", "medium"):
        command.score(*files, "--label=y", "--score", name)
        refusal = command.refusal(*files, "--label=y", "--score", name, SOFTMAX)
        assert "needs every class's logit" in refusal


@pytest.mark.parametrize(("form", "n_labels"), [("csv", 2), ("parquet", 4), ("npz", 3)])
def test_a_label_matrix_is_never_pooled(command, rng, form, n_labels):
    y, z = rng.integers(0, 2, (80, n_labels)), rng.random((80, n_labels))
    if form == "npz":
        np.savez(file := "p.npz", y=y, z=z)
    else:
        (file,) = saved(pd.DataFrame({"y": y.tolist(), "z": z.tolist()}), form)
    for scores in (["--score=z"], ["--class=0=z[0]", "--class=1=z[1]"]):
        assert "one at a time, as in --label 'y[0]'" in command.refusal(file, "--label=y", *scores)
    model = command.score(file, "--label=y[0]", "--score=z[0]")["models"]["z[0]"]
    assert model["auc"] == pytest.approx(metrics.roc_auc_score(y[:, 0], z[:, 0]))
