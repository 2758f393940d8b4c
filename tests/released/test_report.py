"""A sliced `Report`, as release f931d06 pickled it, and the JSON that it wrote.

``f931d06-report.zip`` was written from the root of that release's tree, from `report`, and is never
written again.
"""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import gpuauc
from gpuauc._report.output import replace_report
from tests.released.test_stored import assert_holds

ROW = np.arange(40)
LABELS = ROW * ROW % 7 < 2
MODELS = {"old": (ROW * 7 % 11 + 3 * LABELS) / 16, "new": (ROW * 5 % 13 + 3 * LABELS) / 16}


def report():
    return gpuauc.evaluate(LABELS, MODELS, by=ROW % 2, threshold=0.5)


def stored(name):
    with zipfile.ZipFile(Path(__file__).with_name("f931d06-report.zip")) as archive:
        return archive.read(name)


def test_a_sliced_report_opens_whole():
    loaded, written = pickle.loads(stored("Report.pickle")), json.loads(stored("report.json"))
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_holds(each.to_dict(), written)
    odd = ROW % 2 == 1
    auc = roc_auc_score(LABELS[odd], MODELS["new"][odd])
    assert loaded.to_frame()["auc"].tolist()[-1] == pytest.approx(auc)
    page = loaded._repr_html_()
    psi = written["models"]["new"]["slices"]["slice"][1]["psi"]
    assert all(f"{x:.4f}" in page for x in (auc, psi, brier_score_loss(LABELS, MODELS["old"])))
    assert loaded.to_dict()["models"]["new"].keys() == report().to_dict()["models"]["new"].keys()


def test_the_commands_report_is_known_and_replaced(tmp_path):
    (tmp_path / "report.json").write_bytes(stored("command.json"))
    replace_report(tmp_path, {"report.json": b"{}"})
    assert (tmp_path / "report.json").read_bytes() == b"{}"
