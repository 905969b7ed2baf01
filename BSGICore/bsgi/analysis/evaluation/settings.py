"""What to evaluate. Each field is an option of `bsgi evaluate` and a keyword of `bsgi.evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from bsgi.errors import InputError
from bsgi.statistics.birads import BAND_EDGES
from bsgi.statistics.bootstrap import RESAMPLES
from bsgi.tables import TableSource
from bsgi.tables.cells import readings

MAX_RESAMPLES = 100_000
MAX_SCORES = 50


@dataclass(frozen=True)
class EvaluationSettings:
    label: str | None = None
    score: Sequence[str] = ()
    positive: Sequence[str] = ()
    negative: Sequence[str] = ()
    labels: TableSource | None = None
    labels_patient: str | None = None
    unlisted: str = "unknown"
    truth: TableSource | None = None
    sheet: str | None = None
    order: Sequence[str] = ()
    patient: str | None = None
    pool: str | None = None
    pool_by: str | None = None
    threshold: Sequence[str] = ()
    partial_above: float = 0.9
    subgroup: Sequence[str] = ()
    feature: Sequence[str] = ()
    birads: str | None = None
    bands: Sequence[float] = BAND_EDGES
    harm: float = 0.0
    prevalence: float | None = None
    rater: Sequence[str] = ()
    reader: str | None = None
    method: str | None = None
    case: str | None = None
    margin: Sequence[str] = ()
    time: Sequence[str] = ()
    outline: Sequence[str] = ()
    resamples: int = RESAMPLES
    seed: int = 0

    @classmethod
    def of(cls, **options: Any) -> "EvaluationSettings":
        """One value may stand for a list of one, and a number for its text."""
        for field in fields(cls):
            if field.default == () and field.name in options:
                given = options[field.name]
                listed = [given] if isinstance(given, str | int | float) else () if given is None else given
                options[field.name] = tuple(map(str, listed))
        return cls(**options)

    def __post_init__(self) -> None:
        rules = {
            "--pool is image, breast or patient": self.pool in (None, "image", "breast", "patient"),
            "--pool-by is mean or max, and needs --pool": self.pool_by
            in ((None, "mean", "max") if self.pool else (None,)),
            "--partial-above lies from 0 to under 1, such as 0.9": 0 <= self.partial_above < 1,
            "--prevalence lies between 0 and 1": self.prevalence is None or 0 < self.prevalence < 1,
            "--harm lies from 0 to 1": 0 <= self.harm <= 1,
            "--bands takes two rising scores": len(self.bands) == 2 and self.bands[0] < self.bands[1],
            f"--resamples lies from 100 to {MAX_RESAMPLES:,}": 100 <= self.resamples <= MAX_RESAMPLES,
            "--seed cannot be negative": self.seed >= 0,
            "--margin takes one share, such as 0.05, or one each for AUROC, sensitivity and specificity": (
                len(self.margin) in (0, 1, 3) and all(0 < margin < 0.5 for margin in self.margins.values())
            ),
            "--outline takes two or more columns of mask files": len(self.outline) != 1,
        }
        for rule, kept in rules.items():
            if not kept:
                raise InputError(f"{rule}.")

    @property
    def margins(self) -> dict[str, float]:
        """Of non-inferiority, by figure."""
        shares = [min(readings(text).values(), default=0) for text in self.margin]
        return dict(zip(("auroc", "sensitivity", "specificity"), shares * 3, strict=False))

    @property
    def changed(self) -> set[str]:
        """The settings that are not at their defaults. A data frame cannot be compared with one."""
        given = ((field, getattr(self, field.name)) for field in fields(self))
        return {
            each.name for each, value in given if (value is not None if each.default is None else value != each.default)
        }

    @property
    def asks_about_scores(self) -> bool:
        return bool(self.changed & {"labels", "label", "score", "rater", "feature", "time", "outline"})

    def expected_columns(self) -> list[str]:
        single = (self.label or "label", self.patient or "patient", self.birads, self.reader, self.method, self.case)
        return [*(self.score or ["score"]), *self.rater, *self.time, *self.outline, *filter(None, single)]
