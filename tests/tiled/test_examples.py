"""The examples on real data."""

import re
import runpy

import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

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


def test_the_photographs(capsys):
    near, far = printed("find_defects.py", capsys, "AUPRO")
    assert near > far
    near, far = printed("find_defects.py", capsys, "AUROC")
    assert near < far
