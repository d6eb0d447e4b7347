"""The workloads that train resnet-8-16 in PyTorch.

torchensemble's batches are not augmented, which favours it a little.
"""

import contextlib
import io
import logging
from collections.abc import Iterator

import torch
from torch import nn

from benchmarks.sampling import Work, serve

_SGD = {"lr": 0.1, "momentum": 0.9, "weight_decay": 1e-4, "nesterov": True}


def _conv_batch_norm(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first = _conv_batch_norm(inputs, outputs, stride)
        second = _conv_batch_norm(outputs, outputs)
        self.body = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
        self.shortcut = (
            nn.Conv2d(inputs, outputs, 1, 2, bias=False) if stride > 1 else nn.Identity()
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.body(inputs) + self.shortcut(inputs))


class ResNet(nn.Sequential):
    def __init__(self) -> None:
        blocks = Block(16, 16), Block(16, 32), Block(32, 64)
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
        super().__init__(*_conv_batch_norm(3, 16), nn.ReLU(inplace=True), *blocks, *head)


def _augmented(images: torch.Tensor) -> torch.Tensor:
    """Applies the paper's shifts and flips to a uint8 batch, in one gather as we do."""
    count = len(images)
    padded = nn.functional.pad(images / 255 - 0.5, (0, 0, 4, 4, 4, 4))
    rows, columns = torch.randint(9, (2, count, 1)) + torch.arange(32)
    columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    pixels = (rows + 40 * torch.arange(count)[:, None])[:, :, None] * 40 + columns[:, None, :]
    cut = padded.view(-1, 3).index_select(0, pixels.view(-1))
    return cut.view(count, 32, 32, 3).permute(0, 3, 1, 2)  # The memory stays channels-last.


def torch_tuned(precision: str) -> Iterator[Work]:
    """Trains on one thread, channels-last, and in bfloat16 if asked. Each core runs one."""
    torch.set_num_threads(1)
    network = ResNet().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(network.parameters(), foreach=True, **_SGD)
    examples = torch.randint(256, (96, 32, 32, 3), dtype=torch.uint8)

    def step(seconds: float) -> int:
        images = _augmented(examples[torch.randperm(len(examples))[:32]])
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            loss = nn.functional.cross_entropy(network(images), torch.arange(32) % 10)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return len(images)

    yield step


def torchensemble() -> Iterator[Work]:
    from torchensemble import VotingClassifier

    logging.disable()
    examples = torch.utils.data.TensorDataset(torch.randn(640, 3, 32, 32), torch.arange(640) % 10)

    def fit(seconds: float) -> int:
        ensemble = VotingClassifier(estimator=ResNet, n_estimators=2, cuda=False)
        ensemble.set_optimizer("SGD", **_SGD)
        loader = torch.utils.data.DataLoader(examples, 32, shuffle=True)
        with contextlib.redirect_stdout(io.StringIO()):
            ensemble.fit(loader, epochs=1, save_model=False)
        return 2 * len(examples)

    yield fit


if __name__ == "__main__":
    serve({"torch_tuned": torch_tuned, "torchensemble": torchensemble})
