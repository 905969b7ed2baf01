"""How long work reports to whoever started it. A callback cancels the work by raising."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Update:
    """`done` of `total` steps of `stage` are finished. `detail` holds JSON-ready extras, such as the loss."""

    stage: str
    done: int
    total: int
    detail: Mapping[str, Any] = field(default_factory=dict)


Progress = Callable[[Update], None]


def silent(update: Update) -> None:
    """The default callback, which shows nothing."""
