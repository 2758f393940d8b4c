"""Train a small network with a ranking loss, and validate it with the exact AUC.

Run ``python examples/train_loop.py``, with the torch extra and scikit-learn installed.
"""

import torch
from torch.utils.data import DataLoader
from train_data import load_digits_task, make_network

from gpuauc.torch import BinaryAUROC, pairwise_auc_loss


def main(epochs: int = 8) -> tuple[torch.nn.Module, float]:
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    training, validation = load_digits_task()
    network = make_network().to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-2)
    auroc = BinaryAUROC().to(device)

    for epoch in range(1, epochs + 1):
        for images, target in DataLoader(training, batch_size=128, shuffle=True):
            loss = pairwise_auc_loss(network(images.to(device)), target.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        with torch.no_grad():
            for images, target in DataLoader(validation, batch_size=128):
                auroc.update(network(images.to(device)), target.to(device))  # Logits will do.
        value = auroc.compute().item()
        auroc.reset()
        print(f"epoch {epoch}: validation AUC {value:.4f}")
    return network, value


if __name__ == "__main__":
    main()
