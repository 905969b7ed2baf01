"""The epoch loop of every network, with progress and a checkpoint from which it resumes exactly."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load, save_file
from torch import Tensor, nn

from bsgi.core.files import whole_file
from bsgi.core.progress import Progress, Update
from bsgi.errors import BSGIError

History = list[dict[str, float]]  # each epoch's number, loss and further figures


class Fitter(ABC):
    """One way to train a network. All that changes as it goes is in `state`, `optimizer` and `history`."""

    state: nn.Module
    optimizer: torch.optim.Optimizer
    epochs: int
    steps: int  # in an epoch
    history: History

    @abstractmethod
    def train_epoch(self, epoch: int, rng: np.random.Generator) -> Iterator[float]:
        """Take the epoch's steps, and yield the loss of each."""

    def end_epoch(self) -> dict[str, float]:
        """Figures for the history."""
        return {}

    def result(self) -> nn.Module:
        """The trained network, which is `state` or a part of it."""
        return self.state

    def take_step(self, rate: float) -> None:
        """A group of parameters may have its own `share` of the rate."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group.get("share", 1)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def fit(self, seed: Sequence[int], checkpoint: Path, stage: str, progress: Progress) -> nn.Module:
        """Each epoch has a random stream of its own, so a resumed run ends with the weights of an undisturbed one."""
        self.history = self._restore(checkpoint) if checkpoint.exists() else []
        for epoch in range(len(self.history), self.epochs):
            losses = []
            for step, loss in enumerate(self.train_epoch(epoch, np.random.default_rng([*seed, epoch])), start=1):
                if np.isfinite(loss):  # half precision may overflow in a step, which is then skipped
                    losses.append(loss)
                detail = {"epoch": epoch + 1, "loss": float(np.mean(losses or [loss]))}
                progress(Update(stage, epoch * self.steps + step, self.epochs * self.steps, detail))
            if 2 * len(losses) <= self.steps:
                raise BSGIError(f"{stage}: the network diverged in epoch {epoch + 1}. Try another seed.")
            self.history.append(detail | self.end_epoch())
            self._save(checkpoint)
        return self.result().eval()

    def _save(self, path: Path) -> None:
        """A finished run keeps only its result, since the optimizer's moments take twice as much."""
        tensors = self.result().state_dict()
        if len(self.history) < self.epochs:
            tensors = {f"state/{name}": tensor for name, tensor in self.state.state_dict().items()}
            for index, moments in self.optimizer.state_dict()["state"].items():
                tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
        with whole_file(path) as scratch:
            tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
            save_file(tensors, scratch, {"history": json.dumps(self.history)})

    def _restore(self, path: Path) -> History:
        with safe_open(path, "pt") as saved:
            history = json.loads(saved.metadata()["history"])
        tensors = load(path.read_bytes())  # not mapped, since Windows could then not replace the file
        if len(history) == self.epochs:
            self.result().load_state_dict(tensors)
            return history
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor
        self.state.load_state_dict(parts.pop("state"))
        moments = {int(index): each for index, each in parts.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        return history
