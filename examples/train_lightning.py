"""Train a small network with Lightning, and keep the epoch with the best exact AUC.

Run ``python examples/train_lightning.py [--devices 2]``, with the torch extra, Lightning and
scikit-learn installed.
"""

import argparse
import tempfile

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader
from torchmetrics import MetricCollection
from train_data import load_digits_task, make_network

from gpuauc.torch import BinaryAUROC, BinaryAveragePrecision


class Classifier(lightning.LightningModule):
    def __init__(self, n_validation: int) -> None:
        super().__init__()
        self.network = make_network()
        self.train_auroc = BinaryAUROC()
        # On several devices the sampler repeats a few images, which dataset_size drops.
        self.validation_metrics = MetricCollection(
            {
                "val_ap": BinaryAveragePrecision(dataset_size=n_validation),
                "val_auroc": BinaryAUROC(dataset_size=n_validation),
            }
        )

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        images, target = batch
        logits = self.network(images)
        self.train_auroc(logits, target)
        self.log("train_auroc", self.train_auroc, on_step=True, on_epoch=True)
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, target.float())

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        images, target = batch
        self.validation_metrics.update(self.network(images), target)
        self.log_dict(self.validation_metrics)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=1e-2)


def main(devices: int = 1, epochs: int = 8) -> tuple[torch.nn.Module, float]:
    lightning.seed_everything(0, verbose=False)
    training, validation = load_digits_task()
    shuffled = DataLoader(training, batch_size=128, shuffle=True, drop_last=True)
    in_order = DataLoader(validation, batch_size=128)
    model = Classifier(len(validation))
    with tempfile.TemporaryDirectory() as folder:
        trainer = lightning.Trainer(
            devices=devices,
            max_epochs=epochs,
            callbacks=[ModelCheckpoint(folder, monitor="val_auroc", mode="max")],
            logger=False,
            enable_progress_bar=False,
        )
        trainer.fit(model, shuffled, in_order)
        (best,) = trainer.validate(model, in_order, ckpt_path="best", verbose=False)
    trainer.print(f"best epoch: validation AUC {best['val_auroc']:.6f}, AP {best['val_ap']:.6f}")
    return model.network, best["val_auroc"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--devices", type=int, default=1)
    main(parser.parse_args().devices)
