"""A trained ultrasound model: a score and a BI-RADS category for an outlined mass, with the reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bsgi.classifiers.training_range import TrainingRange
from bsgi.core.flags import Flag
from bsgi.errors import InputError
from bsgi.models.card import ModelCard
from bsgi.models.estimators import from_data
from bsgi.models.model import Arrays, Model, Prediction
from bsgi.reading import Image, Segment
from bsgi.tables.cases import Case
from bsgi.ultrasound import lexicon
from bsgi.ultrasound.mass import DESCRIPTORS_VERSION, Mass, describe, masses_of, radiomics, read_masses
from bsgi.ultrasound.patch import Patch

OTHER_OUTLINES = 12
_UNSUITABLE_SHARE = 0.25  # of the descriptors, unseen or far outside the training range


@dataclass(frozen=True)
class Assessment:
    """A mass's score and BI-RADS category, with the reasons, and the answers for other outlines of it."""

    score: float
    category: str
    findings: dict[str, str]  # the lexicon's word under each heading
    flags: tuple[Flag, ...]
    contributions: dict[str, float]  # how far each heading moves the log-odds from a typical mass's
    other_scores: tuple[float, ...]
    other_categories: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class DescribedMass:
    """The part of a mask that is scored. The flags are those of the whole mask."""

    mass: Mass
    values: np.ndarray
    flags: tuple[Flag, ...]


class UltrasoundModel(Model[DescribedMass]):
    """Scores a row's image and mask. The lexicon's words come as further columns."""

    def __init__(self, card: ModelCard, arrays: Arrays, device: str = "auto") -> None:
        if card.input["descriptors_version"] > DESCRIPTORS_VERSION:
            raise InputError(f"The model {card.name} needs newer descriptors. Update BSGI to use it.")
        super().__init__(card, arrays)
        self._names: list[str] = card.parameters["features"]
        self._estimator = from_data(card.parameters["estimator"], arrays)
        self._range = TrainingRange.saved_in(arrays)
        self._radiomics = card.input.get("feature_settings")

    def read(self, case: Case) -> DescribedMass:
        return self.most_suspicious(read_masses(case))

    def digest(self, given: DescribedMass) -> int:
        return given.mass.image_digest

    def objection(self, given: DescribedMass) -> str:
        reason, odd = given.mass.objection, ~np.isfinite(given.values) | self._range.far_out(given.values)
        if not reason and odd.mean() > _UNSUITABLE_SHARE:
            reason = f"it is unlike the training sonograms: {odd.sum()} of {len(odd)} descriptors are unseen or far out"
        return reason and f"{given.mass.image.source or 'The image'}: {reason}."

    def answer(self, given: DescribedMass) -> Prediction:
        score = float(self._estimator(given.values[None])[0])
        words = {f"lexicon_{heading}": word for heading, word in lexicon.findings(given.mass.descriptors).items()}
        return Prediction(score, self.category(score), given.flags, words)

    def category(self, score: float) -> str:
        return str(3 + sum(score >= self.card.thresholds[name] for name in ("category_4", "category_5")))

    def assess(
        self, image: Image, mask: np.ndarray, *, name: str = "lesion", allow_unsuitable: bool = False
    ) -> Assessment:
        """As `predict`, with the reasons, and with the answers for outlines that another reader might have drawn.

        Args:
            image: A B-mode image from `bsgi.reading.read_image`, with the skin at the top.
            mask: The outline, as (rows, columns) booleans on the image's grid.

        Example:
            >>> bsgi.load_model("ultrasound").assess(image, mask).category
        """
        from bsgi.classifiers.stability import perturb_outline

        given = self.most_suspicious(masses_of(image, [Segment(name, mask)], image.source or name))
        flags, found = self.admit(given, allow_unsuitable), self.answer(given)
        mass, rng, contributions = given.mass, np.random.default_rng(0), {}
        if self._radiomics:  # votes on radiomic features have no reasons in the lexicon
            others = self._values([Mass(mass.image, perturb_outline(mass.mask, rng)) for _ in range(OTHER_OUTLINES)])
        else:
            grey, outline = mass.patch
            outlines = [outline.redrawn(perturb_outline(outline.mass, rng)) for _ in range(OTHER_OUTLINES)]
            others = self._ordered([describe(Patch(grey, each)) for each in outlines])
            moves = self._range.contributions(self._estimator, given.values)
            headings = np.array([lexicon.heading_of(name) for name in self._names])
            contributions = {heading: float(moves[headings == heading].sum()) for heading in lexicon.HEADINGS}
        scores, findings = tuple(self._estimator(others).tolist()), lexicon.findings(mass.descriptors)
        categories = tuple(map(self.category, scores))
        return Assessment(
            found.score, found.category, findings, (*flags, *found.flags), contributions, scores, categories
        )

    def most_suspicious(self, parts: Sequence[Mass]) -> DescribedMass:
        """The part of a mask with the highest score. A mask is probably benign only if every part can be judged."""
        values = self._values(parts)
        judged = [not self.objection(DescribedMass(part, row, ())) for part, row in zip(parts, values, strict=True)]
        _, score, best = max(zip(judged, self._estimator(values), range(len(parts)), strict=True))
        if self.category(score) == "3" and not all(judged):
            best = judged.index(False)
        flags = [*parts[best].image.flags, *dict.fromkeys(flag for part in parts for flag in part.flags)]
        if len(parts) > 1:
            flags.append(Flag("several_parts", f"the mask has {len(parts)} parts, and the most suspicious was scored"))
        if any(judged) and not all(judged):
            flags.append(Flag("parts_not_judged", f"{judged.count(False)} of the parts could not be judged"))
        return DescribedMass(parts[best], values[best], tuple(flags))

    def _values(self, masses: Sequence[Mass]) -> np.ndarray:
        return self._ordered(
            radiomics(masses, self._radiomics) if self._radiomics else [mass.descriptors for mass in masses]
        )

    def _ordered(self, rows: Sequence[Mapping[str, float]]) -> np.ndarray:
        return np.array([[row.get(name, np.nan) for name in self._names] for row in rows])
