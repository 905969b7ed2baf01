"""A column that was not taken for the site, but that explains a model's success: a protocol, say, or a source."""

from contextlib import suppress

import numpy as np

from bsgi.errors import InputError
from bsgi.learning.examples import TrainingSet
from bsgi.learning.folds import patient_codes
from bsgi.learning.sites import site_key
from bsgi.learning.targets import TrainedTarget
from bsgi.statistics.delong import AreaInfluence
from bsgi.statistics.strata import area_if_explained, influence_within, mean_influence
from bsgi.tables.markers import names_a_marker

_MOST_GROUPS = 20


def hidden_site_warning(rows: TrainingSet, target: TrainedTarget) -> str:
    """Blank unless the target beat chance, and most of that is lost within the groups of some column."""
    if not target.metrics["better_than_chance"]:
        return ""
    held = [part.held_out for part in target.parts]
    data, found = held[0].data, {}
    tested = TrainingSet(rows.table, rows.sheet, data.examples, joined=rows.joined)

    def area(strata: np.ndarray) -> AreaInfluence | None:
        return mean_influence([influence_within(each.data.labels, each.scores, strata, data.groups) for each in held])

    overall = area(data.strata)
    for name in _grouping_columns(rows):
        with suppress(InputError):  # the sheet's rows for one breast may differ in it
            groups = patient_codes([site_key(text) for text in tested.column(name).texts(name)])
            if (within := area_if_explained(overall, area(groups * len(data) + data.strata))) is not None:
                found[name] = within
    if not found:
        return ""
    name = min(found, key=found.__getitem__)
    return (
        f"Among patients with the same {name!r}, the AUROC for {target.name} is only {found[name]:.2f}. If that column "
        f"is a scanner, a centre or a protocol, the model has learnt that: train again with --site {name!r}."
    )


def _grouping_columns(rows: TrainingSet) -> list[str]:
    """Those with a few values that are no known part of the model, and no other finding in the tumour."""
    known = {*rows.outcomes, *rows.site_columns, *rows.described}
    cells = {**(rows.joined.sheet.cells if rows.joined else {}), **rows.table.cells}
    named = [name for name in cells if name not in known and not names_a_marker(name)]
    return [name for name in named if 1 < len(set(cells[name])) <= _MOST_GROUPS]
