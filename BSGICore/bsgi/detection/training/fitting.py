"""The epoch loop that both recipes share, with progress, checkpoints and exact resumption."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load
from torch import nn

from bsgi.core.progress import Progress, Update
from bsgi.errors import BSGIError
from bsgi.learning.checkpoints import restore_state, save_tensors, state_tensors

_PREFIXES = ("state/", "optimizer/")


class Fitter(ABC):
    """One recipe's way to train. All that changes as it goes is in `state` and `optimizer`."""

    state: nn.Module
    optimizer: torch.optim.Optimizer
    epochs: int
    steps: int  # in an epoch

    @abstractmethod
    def train_epoch(self, epoch: int, rng: np.random.Generator) -> Iterator[float]:
        """Take the epoch's steps, and yield the loss of each."""

    @abstractmethod
    def result(self) -> nn.Module:
        """The trained network."""

    def take_step(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()

    def fit(self, seed: int, checkpoint: Path, stage: str, progress: Progress) -> nn.Module:
        """Each epoch has a random stream of its own, so a resumed run ends with the weights of an undisturbed one."""
        first = self._restore(checkpoint) if checkpoint.exists() else 0
        for epoch in range(first, self.epochs):
            total = 0.0
            for step, loss in enumerate(self.train_epoch(epoch, np.random.default_rng([seed, epoch])), start=1):
                if not np.isfinite(loss):
                    raise BSGIError(f"Training diverged in epoch {epoch + 1}: the loss is {loss}. Try another seed.")
                total += loss
                detail = {"epoch": epoch + 1, "loss": total / step}
                progress(Update(stage, epoch * self.steps + step, self.epochs * self.steps, detail))
            self._save(checkpoint, epoch + 1)
        return self.result().eval()

    def _save(self, path: Path, epochs_done: int) -> None:
        tensors = state_tensors(self.state, self.optimizer, _PREFIXES)
        save_tensors(path, tensors | {"epochs_done": torch.tensor(epochs_done)})

    def _restore(self, path: Path) -> int:
        tensors = load(path.read_bytes())
        restore_state(self.state, self.optimizer, _PREFIXES, tensors)
        return int(tensors["epochs_done"])
