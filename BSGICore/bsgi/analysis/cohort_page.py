"""The page of a whole cohort: a sortable row for each input, linked to its study's report."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bsgi.reports.page import write_page

if TYPE_CHECKING:
    from bsgi.analysis.recipe import Recipe
    from bsgi.analysis.store import Row

PAGE_ROWS = 100
CHANGE_CELLS = (
    *("patient", "side", "view", "rank", "change", "days_since_prior"),
    *("area_ratio_to_prior", "diameter_change_mm", "tbr_mean_ratio_to_prior"),
)


def write_cohort_page(path: Path, views: Sequence["Row"], changes: Sequence["Row"], recipe: "Recipe") -> None:
    write_page(
        path,
        "cohort.html",
        title="Cohort",
        views=views,
        changes=changes,
        studies=len({row["report"] for row in views} - {None}),
        statuses=Counter(row["status"] for row in views),
        bands=Counter(row["band"] for row in views if row["band"]),
        flagged=sum(bool(row["flags"]) for row in views),
        card=recipe.model.card if recipe.model and any(row["score"] is not None for row in views) else None,
        settings=recipe.settings,
        page_rows=PAGE_ROWS,
    )
