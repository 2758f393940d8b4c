"""The data and the network of the training examples.

The data are the UCI handwritten digits (by E. Alpaydin) that ship with scikit-learn: 1,797 images
of 8 x 8 pixels. The task is to find the eights, which are a tenth of them.
"""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import TensorDataset

N_TRAINING = 1200


def load_digits_task() -> tuple[TensorDataset, TensorDataset]:
    """The training set and the validation set."""
    pixels, digits = load_digits(return_X_y=True)
    images = torch.tensor(pixels / 16, dtype=torch.float32)
    target = torch.tensor(digits == 8).long()
    return (
        TensorDataset(images[:N_TRAINING], target[:N_TRAINING]),
        TensorDataset(images[N_TRAINING:], target[N_TRAINING:]),
    )


def make_network() -> nn.Module:
    """One logit for each image."""
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1), nn.Flatten(0))
