"""Each view with what a physician reads beside it: the breast's other view, and the same view of the other breast."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsgi.core.image import View
from bsgi.errors import BSGIError
from bsgi.features.uptake.breast import Breast
from bsgi.features.uptake.repair import repaired
from bsgi.features.uptake.symmetry import Counterpart, counterpart
from bsgi.reading.grouping import group_studies


@dataclass(eq=False)
class StudyView:
    given: View
    other_view: "StudyView | None" = None
    other_breast: "StudyView | None" = None

    @cached_property
    def view(self) -> View:
        """With its faulty pixels repaired."""
        return repaired(self.given)

    @cached_property
    def breast(self) -> Breast | None:
        """None for an image that shows none."""
        try:
            breast = Breast(self.given)
        except BSGIError:
            return None
        return breast if breast.region.any() else None

    @cached_property
    def counterpart(self) -> Counterpart | None:
        if not (self.breast and self.other_breast and self.other_breast.breast):
            return None
        if np.array_equal(self.given.heads, self.other_breast.given.heads):  # one image, given for both sides
            return None
        return counterpart(self.breast, self.other_breast.breast)


def in_studies(views: Sequence[View]) -> list[StudyView]:
    """One for each view, in order."""
    read = {view: StudyView(view) for view in views}
    for view, others in _companions(views).items():
        read[view].other_view, read[view].other_breast = (None if other is None else read[other] for other in others)
    return [read[view] for view in views]


def _companions(items: Sequence[View]) -> dict[View, tuple[View | None, View | None]]:
    """For each whose side and view are known, the other view and the other breast. Of a repeated view, the last."""
    found = {}
    for study in group_studies(items):
        named = sorted((each for each in study.items if each.side and each.view), key=lambda each: str(each.acquired))
        last = {(each.side, each.view): each for each in named}
        if len(last) < len(named) and not (study.study or named[0].date):
            continue  # these may be different visits
        for each in named:
            others = [other for (side, view), other in sorted(last.items()) if side == each.side and view != each.view]
            usual = [other for other in others if other.view in ("CC", "MLO")]
            found[each] = next(iter(usual or others), None), last.get(("L" if each.side == "R" else "R", each.view))
    return found
