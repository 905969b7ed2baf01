"""From where a score is called positive: the user's cut-off, or else that of the model that gave the score."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.analysis.evaluation.rows import Rows
from bsgi.analysis.evaluation.scales import ScoreScale
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.core.files import read_json
from bsgi.errors import InputError
from bsgi.models.card import read_card, shipped_names
from bsgi.runs import RUN_FILE
from bsgi.tables import Table
from bsgi.tables.cells import name_key

_CUT_NAMES = ("category_4", "cut_off", "cutoff")
_CALLS = {"3": False, "4": True, "5": True, "low": False, "high": True, "negative": False, "positive": True}


def chosen_cuts(rows: Rows, settings: EvaluationSettings) -> dict[str, float | None]:
    """The cut-off of each score and panel. None leaves it to Youden's index."""
    scales = rows.scores | {name: panel.scale for name, panel in rows.panels.items()}
    given = _given(scales, rows, settings)
    return {
        name: rows.model_cuts[name]
        if name in rows.model_cuts and name not in given
        else scale.threshold(given.get(name))
        for name, scale in scales.items()
    }


def _given(scales: dict[str, ScoreScale], rows: Rows, settings: EvaluationSettings) -> dict[str, str]:
    """One cut-off beside both readers and models is for those on whose scale it lies."""
    texts = settings.threshold
    if len(texts) < 2:
        fitting = [name for name, scale in scales.items() if texts and rows.panels and scale.fits(texts[0])]
        return dict.fromkeys(fitting or scales, texts[0]) if texts else {}
    named = [name_key(part.strip()) for each in settings.score for part in (each, *each.split(","))]
    in_order = sorted(scales, key=lambda name: named.index(name_key(name)) if name_key(name) in named else len(named))
    for names in (in_order, list(rows.scores)):
        if len(names) == len(texts):
            return dict(zip(names, texts, strict=True))
    raise InputError(f"Give one --threshold for all scores or one for each of the {len(scales)}.")


def model_cut(table: Table, column: str, scores: np.ndarray) -> float | None:
    """The cut-off of the one model that the table names, for a column that the model wrote. Otherwise None.

    A card is believed only if the table's own calls agree with it: a model of that name may have been trained again.
    """
    names = {name for name, score in zip(table.cells.get("model", ()), scores, strict=False) if np.isfinite(score)}
    start, _, target = column.partition("_")
    if start != "score" or len(names) != 1 or not (name := names.pop()):
        return None
    of_call = table.find(f"category_{target}") if target else table.find("category", "band")
    calls = np.array([_CALLS.get(text) for text in table.cells[of_call]] if of_call else [None] * len(table), float)
    highest = np.nanmax(scores[calls == 0], initial=-np.inf)
    lowest = np.nanmin(scores[calls == 1], initial=np.inf)
    for thresholds in _recorded_thresholds(table.path, name):
        own = [cut for key, cut in thresholds.items() if name_key(key) == name_key(target)]
        usual = [thresholds[key] for key in _CUT_NAMES if key in thresholds] or list(thresholds.values())
        for cut in (own or usual)[:1]:
            if isinstance(cut, float | int) and highest <= cut <= lowest:
                return float(cut)
    return float(lowest) if -np.inf < highest < lowest < np.inf else None


def _recorded_thresholds(table: Path, name: str) -> list[dict[str, Any]]:
    """From the record that `predict` or `analyze` left beside the table, and from a shipped model of that name."""
    found = []
    for folder in (table.with_name(f"{table.name}.run"), table.parent):
        with suppress(OSError, ValueError, KeyError, TypeError, InputError):
            if (model := read_json(folder / RUN_FILE)["model"])["name"] == name:
                found.append(model["thresholds"])
    return found + ([read_card(name).thresholds] if name in shipped_names() else [])
