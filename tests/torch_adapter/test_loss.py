import functools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gpuauc.torch import _loss, pairwise_auc_loss

t = torch.tensor
DENSE = {
    "squared_hinge": lambda x: torch.relu(x) ** 2,
    "logistic": lambda x: torch.logaddexp(x, torch.zeros_like(x)),
}
surrogates = pytest.mark.parametrize("surrogate", DENSE)


def _batch(rng, n_pos, n_neg):
    target = t(rng.permutation([1] * n_pos + [0] * n_neg))
    return t(3 * rng.standard_normal(n_pos + n_neg), requires_grad=True), target


def _dense(preds, target, surrogate, margin=1.0):
    return DENSE[surrogate](margin - (preds[target == 1, None] - preds[target == 0])).mean()


@surrogates
@pytest.mark.parametrize("sizes", [(1, 1), (513, 1025), (1, 2**18 + 1), (2**17 + 1, 2)])
def test_loss_and_gradient_match_the_dense_formula(rng, surrogate, sizes):
    preds, target = _batch(rng, *sizes)
    losses = (
        pairwise_auc_loss(preds, target, surrogate=surrogate, margin=0.7),
        _dense(preds, target, surrogate, 0.7),
    )
    close = functools.partial(torch.testing.assert_close, rtol=1e-11, atol=1e-18)
    close(*losses)
    close(*(torch.autograd.grad(3 * loss, preds) for loss in losses))


@surrogates
def test_gradcheck_across_tiles(rng, surrogate, monkeypatch):
    monkeypatch.setattr(_loss, "_HOST_TILE", 12)
    preds, target = _batch(rng, 7, 10)
    loss = functools.partial(pairwise_auc_loss, target=target, surrogate=surrogate)
    assert torch.autograd.gradcheck(loss, preds)


@surrogates
def test_memory_is_linear_backward_too(rng, surrogate):
    preds, target = _batch(rng, 3000, 3000)
    made, saved = [], []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            made.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    def save(tensor):
        saved.append(tensor.numel())
        return tensor

    with Watch(), torch.autograd.graph.saved_tensors_hooks(save, lambda tensor: tensor):
        pairwise_auc_loss(preds, target, surrogate=surrogate).backward()
    assert max(made) == 2**18
    assert 6000 <= sum(saved) <= 3 * 6000


@surrogates
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_neither_overflows_nor_rounds(rng, surrogate, dtype):
    preds, target = _batch(rng, 300, 300)
    preds = (100 * preds).detach().to(dtype).requires_grad_()
    with torch.autocast("cpu", dtype):
        loss = pairwise_auc_loss(preds, target, surrogate=surrogate)
    loss.backward()
    assert (loss.dtype, preds.grad.dtype) == (torch.float32, dtype)
    assert loss.item() == pytest.approx(_dense(preds.double(), target, surrogate).item(), rel=1e-6)


@pytest.mark.parametrize("labels", [[], [0, 0], [1, 1]])
def test_a_batch_with_no_pairs_has_zero_loss_and_a_gradient(labels):
    preds = torch.ones(len(labels), requires_grad=True)
    loss = pairwise_auc_loss(preds, t(labels))
    loss.backward()
    assert loss == 0
    assert preds.grad.tolist() == [0] * len(labels)


@pytest.mark.parametrize("labels", [[True, True, False], [1, 1, -1], [1.0, 1.0, 0.0]])
def test_label_conventions_and_a_column_of_scores(labels):
    assert pairwise_auc_loss(t([[2.0], [0.5], [0.0]]), t(labels)) == 0.125


@surrogates
def test_a_nan_score_reaches_the_loss_where_a_gradient_scaler_looks_for_it(surrogate):
    preds = t([torch.nan, 0.0], requires_grad=True)
    pairwise_auc_loss(preds, t([1, 0]), surrogate=surrogate).backward()
    assert preds.grad.isnan().all()


def test_a_second_derivative_is_refused(rng):
    preds, target = _batch(rng, 2, 2)
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(pairwise_auc_loss(preds, target), preds, create_graph=True)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"target": t([0, 1, 2])}, ValueError, "target has the label 2"),
        ({"target": t([0, 1, -1])}, ValueError, "target has the label -1"),
        ({"target": t([0, 1, 0.5])}, ValueError, "target has the label 0.5"),
        ({"target": t([0, 1, torch.nan])}, ValueError, "target has a NaN"),
        ({"target": t([0, 1])}, ValueError, "preds has 3 rows but target has 2"),
        ({"target": [0, 1, 1]}, TypeError, "target must be a tensor"),
        ({"preds": t([0, 1, 2])}, TypeError, "preds must be floating-point"),
        ({"surrogate": "hinge"}, ValueError, "surrogate must be 'squared_hinge' or 'logistic'"),
        ({"margin": torch.inf}, ValueError, "margin must be finite"),
    ],
)
def test_bad_input(changes, error, message):
    with pytest.raises(error, match=message):
        pairwise_auc_loss(**{"preds": torch.zeros(3), "target": t([0, 1, 1])} | changes)
