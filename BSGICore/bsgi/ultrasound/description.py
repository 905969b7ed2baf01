"""What a model is told about a mass. Half of it comes from the networks' outline, so it matters less who drew it."""

from typing import NamedTuple

import numpy as np

from bsgi.statistics import dice
from bsgi.ultrasound import lexicon
from bsgi.ultrasound.finder import Finder
from bsgi.ultrasound.mass import Mass
from bsgi.ultrasound.screen import Screen

_ALIKE = 0.93  # the Dice above which an outline is taken for the networks' own


class MassDescription(NamedTuple):
    given: dict[str, float]
    proposed: dict[str, float]  # for the networks' outline, and with their impression
    words: dict[str, str]

    @classmethod
    def of(cls, mass: Mass, screen: Screen, finder: Finder) -> "MassDescription":
        proposed, malignancy = finder.redrawn(screen, mass)
        seen = proposed.descriptors | {lexicon.NETWORK: malignancy}
        words = lexicon.supported_findings(mass.descriptors, seen, dice(mass.mask, proposed.mask) > _ALIKE)
        return cls(mass.descriptors, seen, words)

    @property
    def blended(self) -> dict[str, float]:
        """The mean for the two outlines, where both show a descriptor."""
        given = np.array([self.given.get(name, np.nan) for name in self.proposed])
        proposed = np.array(list(self.proposed.values()))
        means = (np.fmin(given, proposed) + np.fmax(given, proposed)) / 2
        return dict(zip(self.proposed, means.tolist(), strict=True))
