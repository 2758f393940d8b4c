"""The examples on real data."""

import re
import runpy

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import label_ranking_average_precision_score, roc_auc_score

from tests.core.processes import ROOT
from tests.tiled import oracles


def printed(example, capsys, measure):
    runpy.run_path(str(ROOT / "examples" / example), run_name="__main__")
    return list(map(float, re.findall(rf"{measure} (0\.\d+)", capsys.readouterr().out)))


def test_the_digits(capsys):
    raw, learned = printed("verify_digits.py", capsys, "AUC")
    pixels, digits = load_digits(return_X_y=True)
    expected = roc_auc_score(*oracles.all_pairs(pixels[800:], digits[800:], "cosine"))
    assert learned > raw == pytest.approx(expected, abs=5e-5)


def test_searching_for_digits(capsys):
    raw, learned = printed("search_digits.py", capsys, "mAP")
    pixels, digits = load_digits(return_X_y=True)
    queries, gallery = (
        part[digits[part] < 8] for part in np.split(np.arange(1797), [800, 1300])[1:]
    )
    scores = oracles.similarities(pixels[queries], pixels[gallery], "cosine")
    expected = label_ranking_average_precision_score(
        np.equal.outer(digits[queries], digits[gallery]), scores
    )
    assert learned > raw == pytest.approx(expected, abs=5e-5)


def test_the_photographs(capsys):
    near, far = printed("find_defects.py", capsys, "AUPRO")
    assert near > far
    near, far = printed("find_defects.py", capsys, "AUROC")
    assert near < far
