"""The settings that every recipe has. Imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bsgi.errors import InputError


@dataclass(frozen=True, kw_only=True)
class RecipeSettings:
    """Where a setting takes several words, one may be given as plain text."""

    recipe: str = "default"
    target: str = ""  # the column of labels; by default `label`
    positive: Sequence[str] = ()  # the words for each class, where they are not the usual ones
    negative: Sequence[str] = ()
    unlabelled: Sequence[str] = ()  # values that mean neither class, such as a code for borderline
    unlisted: str = "unknown"  # or `negative`: the label of a breast that the label sheet does not list
    patient: str = ""  # the column of patient IDs, where it has an unusual heading
    labels_patient: str = ""  # the same in the label sheet
    site: str = ""  # the column of scanners or centres, or `none`; by default those with usual headings
    name: str = ""  # for the model card; by default the folder's
    seed: int = 0

    def __post_init__(self) -> None:
        self._as_tuples("positive", "negative", "unlabelled")
        self._require_within({"seed": (0, 2**32 - 1)})

    @property
    def named_targets(self) -> Sequence[str]:
        return (self.target,) if self.target else ()

    def to_record(self) -> dict[str, Any]:
        """What decides the result, without paths. A run that began on a GPU may end on a CPU."""
        unrecorded = ("device", "cache", *(() if self.site else ("site",)))
        record = {name: value for name, value in asdict(self).items() if name not in unrecorded}
        return record | {name: Path(record[name]).name for name in ("start", "preset") if record.get(name)}

    def _as_tuples(self, *names: str) -> None:
        for name in names:
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(dict.fromkeys(given)))

    def _require_within(self, limits: dict[str, tuple[int, int]]) -> None:
        for name, (least, most) in limits.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise InputError(f"The setting {name} is {value}; it must be from {least} to {most}.")

    def _require_one_of(self, name: str, choices: Sequence[str]) -> None:
        if (value := getattr(self, name)) is not None and value not in choices:
            raise InputError(f"There is no {name} {value!r}. Choose from {', '.join(choices)}.")
