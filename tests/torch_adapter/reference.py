"""scikit-learn's answer for a batch."""

import numpy as np
import torch
from sklearn import metrics

PEERS = {"AUROC": metrics.roc_auc_score, "AveragePrecision": metrics.average_precision_score}


def reference(name, preds, target, weights=None, *, average="macro", ignore_index=None, **options):
    """One column at a time, so that scikit-learn asks for no probabilities."""
    preds, target = preds.double().numpy(), target.numpy()
    preds, target = preds.reshape(len(preds), -1), target.reshape(len(preds), -1)
    kept = np.broadcast_to(target != ignore_index, preds.shape)
    is_pos = target == (1 if target.shape == preds.shape else np.arange(preds.shape[1]))
    weights = np.ones(len(preds)) if weights is None else weights.double().numpy()
    weights = np.broadcast_to(weights[:, None], preds.shape)

    def score(cells):
        return PEERS[name](is_pos[cells], preds[cells], sample_weight=weights[cells], **options)

    if average == "micro":
        return score(kept)
    values = np.array([score(kept & column) for column in np.eye(preds.shape[1], dtype=bool)])
    if average in (None, "none"):
        return values.squeeze()
    support = (weights * (is_pos & kept)).sum(axis=0)
    return np.average(values, weights=support if average == "weighted" else None)


def assert_close(result, expected):
    """Both sides sum some thousands of float64 terms."""
    result = torch.as_tensor(result)
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result.cpu().numpy(), expected, rtol=0, atol=1e-12, equal_nan=False)


def assert_same(result, expected):
    """For results of any form."""
    torch.testing.assert_close(result, expected, rtol=0, atol=1e-12, equal_nan=True)
