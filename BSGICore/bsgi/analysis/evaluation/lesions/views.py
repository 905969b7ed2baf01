"""Each image of the truth, with its rows in one or two results folders."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bsgi.core.files import read_json
from bsgi.core.identity import Identity
from bsgi.errors import InputError
from bsgi.runs import RUN_FILE
from bsgi.tables import Table, read_table
from bsgi.tables.cases import Case
from bsgi.tables.identity import identify
from bsgi.tables.labels import value_key

_NO_LESION = {"", "0", "-", "n", "no", "neg", "negative", "false", "normal", "none"}  # and not `benign`


class ScoredOutline(NamedTuple):
    mask: Path
    score: float
    row: int  # of lesions.csv, as a spreadsheet shows it


@dataclass(frozen=True, eq=False)
class Run:
    """A folder that `analyze` wrote. `marks` has the outlines of each row of `views`."""

    name: str
    folder: Path
    views: Table
    identities: list[Identity]
    marks: list[list[ScoredOutline]]
    has_scores: bool

    def cell(self, column: str, row: int) -> str:
        return self.views.cells[column][row] if column in self.views.cells else ""

    def was_searched(self, row: int) -> bool:
        """An exam that a model could not score is still outlined."""
        return self.cell("status", row) in ("ok", "") or bool(self.marks[row])


@dataclass(frozen=True, eq=False)
class TrueView:
    cases: list[Case]  # the truth's rows for one image: one, or one for each lesion or breast
    rows: list[int] = field(default_factory=list)  # its row in each run

    @property
    def image(self) -> Path:
        return self.cases[0].image or self.cases[0].path("post1") or Path()

    @property
    def lacks_outline(self) -> bool:
        """Whether a row says that there is a lesion, and not where."""
        labels = {value_key(case.text("label")) for case in self.cases if not (case.mask or case.box)}
        return not labels <= _NO_LESION


def read_run(folder: Path, name: str) -> Run:
    for file in ("views.csv", "lesions.csv"):
        if not (folder / file).is_file():
            raise InputError(f"{folder} has no {file}. With --truth, give the folder that bsgi analyze wrote.")
    views, lesions = (read_table(folder / file, ("source",)) for file in ("views.csv", "lesions.csv"))
    if not len(lesions) and not _outlined(folder):
        raise InputError(f"{folder} holds no outlines. Analyse the images with the step `segment`.")
    scores = lesions.numbers("score") if lesions.find("score") else np.full(len(lesions), np.nan)
    has_scores = bool(np.isfinite(scores).all())
    if not has_scores:
        of_views = np.nan_to_num(views.numbers("score")) if views.find("score") else np.zeros(len(views))
        of_view = dict(zip(views.texts("source"), of_views, strict=True))
        scores = np.array([of_view.get(source, 0) for source in lesions.texts("source")]) + 1 - lesions.numbers("rank")
    by_source = defaultdict(list)
    for source, mask, score, row in zip(
        lesions.texts("source"), lesions.texts("mask"), scores.tolist(), lesions.row_numbers, strict=True
    ):
        by_source[source].append(ScoredOutline(folder / mask, score, row))
    marks = [by_source.get(source, []) for source in views.texts("source")]
    return Run(name, folder, views, identify(views), marks, has_scores)


def _outlined(folder: Path) -> bool:
    settings = read_json(folder / RUN_FILE).get("settings", {}) if (folder / RUN_FILE).is_file() else {}
    return "segment" in settings.get("analysis", {}).get("steps", ["segment"])


def true_views(cases: Sequence[Case], runs: Sequence[Run]) -> tuple[list[TrueView], dict[str, int]]:
    """The images that can be judged in every run, and how many cannot, for each cause."""
    by_image: dict[tuple[str, ...], TrueView] = {}
    for case in cases:
        if not (image := case.image or case.path("post1")):
            raise InputError(f"{case.where} names no image. The truth is a cases table, with `image` and `mask`.")
        by_image.setdefault(
            (*_parts(os.path.normpath(image.absolute())), case.text("frame")), TrueView([])
        ).cases.append(case)
    for run in runs:
        rows = _rows_of(by_image, run)
        if not rows:
            raise InputError(
                f"No image of {cases[0].table} is in {run.folder}, by its path or by its patient, side and view."
            )
        for key, row in rows.items():
            by_image[key].rows.append(row)
    analysed = [view for view in by_image.values() if len(view.rows) == len(runs)]
    kept = [view for view in analysed if not view.lacks_outline]
    if not kept:
        raise InputError(f"{cases[0].table}: none of its outlined or normal images is in every results folder.")
    left_out = {"not_in_results": len(by_image) - len(analysed), "no_true_outline": len(analysed) - len(kept)}
    return kept, left_out | {"not_in_truth": len(runs[0].views) - len(analysed)}


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in os.path.normcase(path).replace("\\", "/").split("/") if part not in ("", ".", ".."))


def _rows_of(by_image: dict[tuple[str, ...], TrueView], run: Run) -> dict[tuple[str, ...], int]:
    """A source is spelt as it was typed, in a folder that may have moved since. So paths are compared by their ends."""
    by_end, by_cell = defaultdict(set), defaultdict(set)
    for key, view in by_image.items():
        for path in (
            {key[:-1], key[:-2]} if view.cases[0].text("post1") else {key[:-1]}
        ):  # an exam is named by its folder
            for start in range(len(path)):
                by_end[path[start:]].add(key)
        by_cell[_parts(view.cases[0].text("image"))].add(key)
    patients = {view.cases[0].patient.casefold() for view in by_image.values()} - {""}
    claims: dict[tuple[str, ...], list[int]] = defaultdict(list)
    unmatched = []
    for row, (source, identity) in enumerate(zip(map(_parts, run.views.texts("source")), run.identities, strict=True)):
        patient = identity.patient.casefold()
        keys = {key for key in by_end.get(source, ()) if patient not in patients or _is_of(by_image[key], patient)}
        for start in range(len(source) if not keys else 0):
            keys = keys or {key for key in by_cell.get(source[start:], ()) if _is_of(by_image[key], patient)}
        if len(keys) == 1:
            claims[keys.pop()].append(row)
        else:
            unmatched.append(row)
    rows = {key: found[0] for key, found in claims.items() if len(found) == 1}
    return rows | _by_identity({key: view for key, view in by_image.items() if key not in claims}, run, unmatched)


def _is_of(view: TrueView, patient: str) -> bool:
    return not patient or view.cases[0].patient.casefold() in (patient, "")


def _by_identity(by_image: dict[tuple[str, ...], TrueView], run: Run, rows: list[int]) -> dict[tuple[str, ...], int]:
    """For files that were renamed: the one image with that patient, side, view and visit, if there is just one."""
    by_patient = defaultdict(list)
    for row in rows:
        by_patient[run.identities[row].patient.casefold()].append(row)
    found = {}
    for key, view in by_image.items():
        own = view.cases[0].identity._replace(patient="", lesion="")
        if not view.cases[0].patient or not (
            (own.side and own.view) or view.image.is_dir() or view.cases[0].text("post1")
        ):
            continue
        fitting = [
            row
            for row in by_patient.get(view.cases[0].patient.casefold(), ())
            if all(one == other for one, other in zip(own, run.identities[row], strict=True) if one and other)
        ]
        if len(fitting) == 1:
            found[key] = fitting[0]
    uses = Counter(found.values())
    return {key: row for key, row in found.items() if uses[row] == 1}
