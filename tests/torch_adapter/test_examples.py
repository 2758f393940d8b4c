"""The training examples learn, and report the AUC that their networks really have."""

import importlib
from pathlib import Path

import pytest
import torch

from tests.oracles import exact_auc


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize("name", ["train_loop", "train_lightning"])
def test_a_training_example(name, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.chdir(tmp_path)
    network, reported = importlib.import_module(name).main()
    images, target = importlib.import_module("train_data").load_digits_task()[1].tensors
    with torch.no_grad():
        logits = torch.cat([network.cpu()(batch) for batch in images.split(128)])
    assert reported == pytest.approx(exact_auc(target, logits), abs=1e-7)  # Lightning logs float32.
    assert reported > 0.95
    assert not list(tmp_path.iterdir())
