"""The recipes of docs/frameworks.md, as they stand there, against the real libraries."""

import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import gpuauc
from tests.core.processes import ROOT


@pytest.fixture
def run_recipe(tmp_path, monkeypatch):
    """Runs the code under a heading with these names, and gives all the names that it leaves."""
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "frameworks.md").read_text(encoding="utf-8")

    def run(heading, **names):
        code = re.search(rf"^## {heading}\n.*?```python\n(.*?)```", page, re.S | re.M)[1]
        exec(code, names)
        return names

    return run


@pytest.fixture
def data(rng):
    x = rng.normal(size=(900, 8)).astype(np.float32)
    y = (x.sum(axis=1) + rng.normal(size=900) > 0).astype(np.int64)
    parts = {"x_train": x[:600], "y_train": y[:600], "x_valid": x[600:], "y_valid": y[600:]}
    return parts | {"w_valid": rng.integers(1, 9, 300).astype(np.float32)}


def test_xgboost_keeps_the_best_round(run_recipe, data):
    import xgboost

    with xgboost.config_context(nthread=1):
        model = run_recipe("XGBoost", **data)["model"]
        trap = xgboost.XGBClassifier(eval_metric=gpuauc.roc_auc_score, early_stopping_rounds=10)
        trap.fit(data["x_train"], data["y_train"], eval_set=[(data["x_valid"], data["y_valid"])])
    scores = model.predict_proba(data["x_valid"])[:, 1]
    expected = roc_auc_score(data["y_valid"], scores, sample_weight=data["w_valid"])
    assert model.best_score == pytest.approx(expected, abs=1e-6)  # It keeps six decimals.
    assert trap.best_iteration == 0 < 10 < model.best_iteration


@pytest.mark.parametrize("weighted", [False, True])
def test_lightgbm_keeps_the_best_round(run_recipe, data, weighted):
    data = data if weighted else data | {"w_valid": None}
    booster = run_recipe("LightGBM", **data)["booster"]
    scores = booster.predict(data["x_valid"])
    expected = roc_auc_score(data["y_valid"], scores, sample_weight=data["w_valid"])
    assert dict(booster.best_score["valid_0"]) == {"exact_auc": pytest.approx(expected, abs=1e-12)}
    assert booster.best_iteration > 10


def test_jax_under_jit_vmap_and_grad(run_recipe, data):
    import jax

    auc, y, x = run_recipe("JAX")["auc"], data["y_valid"], data["x_valid"]
    expected = [np.float32(roc_auc_score(y, column)) for column in x.T]
    assert auc(y, x[:, 0]) == expected[0]
    assert jax.vmap(auc, in_axes=(None, 1))(y, x).tolist() == expected
    gradient, beside = jax.grad(lambda s: (s.sum(), auc(y, s)), has_aux=True)(x[:, 0])
    assert (beside, gradient.tolist()) == (expected[0], [1] * len(y))
    with pytest.raises(TypeError, match=r"y_true is a JAX tracer.*outside jit"):
        jax.jit(gpuauc.roc_auc_score)(y, x[:, 0])


@pytest.mark.heavy
@pytest.mark.parametrize("task", ["Sequence", "Token"])
def test_hugging_face_trainer(run_recipe, task):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=30, num_hidden_layers=1, **sizes)
    model = getattr(transformers, f"BertFor{task}Classification")(config)
    tokens = torch.randint(1, 30, (80, 6))
    labels = (tokens < 15).long().masked_fill(torch.rand(80, 6) < 0.3, -100)
    labels = labels if task == "Token" else (tokens[:, 0] < 15).long()
    rows = [{"input_ids": x, "labels": y} for x, y in zip(tokens, labels, strict=True)]
    trainer = run_recipe("Hugging Face", model=model, train=rows[:16], valid=rows[16:])["trainer"]

    logged = [entry["eval_auc"] for entry in trainer.state.log_history if "eval_auc" in entry]
    logits, labels = trainer.predict(rows[16:])[:2]
    probabilities = torch.tensor(logits).double().softmax(-1)[..., 1].numpy()
    expected = roc_auc_score(labels[labels >= 0], probabilities[labels >= 0])
    assert logged[-1] == pytest.approx(expected, abs=1e-12)
    assert trainer.state.best_metric == max(logged)


@pytest.mark.heavy
def test_keras_keeps_the_best_epoch(run_recipe, data, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    import keras

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
    logged = run_recipe("Keras 3", model=model, **data)["history"].history["val_auc"]
    expected = roc_auc_score(data["y_valid"], model.predict(data["x_valid"], verbose=0))
    assert logged[0] < max(logged) == pytest.approx(expected, abs=1e-12)
    assert len(logged) == np.argmax(logged) + 4 < 20
