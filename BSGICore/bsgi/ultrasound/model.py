"""A trained ultrasound model: the masses of a sonogram, each with a score, a BI-RADS category and the reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from bsgi.classifiers.training_range import TrainingRange
from bsgi.core.boxes import bounds
from bsgi.core.flags import Flag
from bsgi.errors import InputError
from bsgi.models.card import ModelCard
from bsgi.models.estimators import from_data
from bsgi.models.model import Arrays, Model, Prediction
from bsgi.reading import Image, Segment, box_slices, read_case_image
from bsgi.tables.cases import Case
from bsgi.ultrasound import lexicon
from bsgi.ultrasound.description import MassDescription
from bsgi.ultrasound.finder import Finder, shipped_finder
from bsgi.ultrasound.mass import DESCRIPTORS_VERSION, Mass, describe, masses_of, radiomics, read_masses
from bsgi.ultrasound.patch import Patch
from bsgi.ultrasound.screen import Screen

OTHER_OUTLINES = 12
NO_MASS = Flag("no_mass_found", "no mass was found, which is not a BI-RADS 1: one picture cannot clear a breast")
UNCLEAR_MASS = Flag("unclear_mass", "the networks see no clear mass in an outline, so check that it lies on one")
_CLEAR = 4.0  # log-odds, which 98% of BrEaST's held-out masses reach from close by, and 10% of the tissue beside them
_DOUBTFUL = -2.0  # log-odds, which one in ten of BrEaST's strips without a mass reach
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
class ScoredMass:
    mass: Mass
    description: MassDescription
    values: np.ndarray  # in the order of the model's features
    score: float
    category: str
    objection: str  # why its score cannot be trusted; blank if it can
    flags: tuple[Flag, ...]

    @property
    def lexicon_cells(self) -> dict[str, str]:
        return {f"lexicon_{heading}": word for heading, word in self.description.words.items()}


@dataclass(frozen=True, eq=False)
class ExaminedSonogram:
    """A sonogram with its masses. The first gives the image its score."""

    screen: Screen
    masses: Sequence[ScoredMass]
    flags: tuple[Flag, ...] = ()
    was_searched: bool = False
    faint_score: float = 0.0  # without a mass: the score of what is most like one, times the chance that it is one


class UltrasoundModel(Model[ExaminedSonogram]):
    """Scores a row's `mask`, or the mass in its `box`, or else the masses that it finds.

    The lexicon's words come as further columns.
    """

    def __init__(self, card: ModelCard, arrays: Arrays, device: str = "auto") -> None:
        if card.input["descriptors_version"] > DESCRIPTORS_VERSION:
            raise InputError(f"The model {card.name} needs newer descriptors. Update BSGI to use it.")
        super().__init__(card, arrays)
        self._names: list[str] = card.parameters["features"]
        self._estimator = from_data(card.parameters["estimator"], arrays)
        self._range = TrainingRange.saved_in(arrays)
        self._radiomics = card.input.get("feature_settings")
        self._finder = Finder.saved_in(card, arrays)

    @property
    def finder(self) -> Finder:
        """Outlines masses, with the model's own networks or else the shipped ones."""
        return self._finder or shipped_finder()

    def read(self, case: Case) -> ExaminedSonogram:
        if case.mask:
            return self.examine_parts(read_masses(case))
        image = read_case_image(case, "US") if case.box else self.finder.read_sonogram(case)
        if not case.box:
            return self.search(image)
        mask = self.finder.in_box(image, box_slices(case.box, image.pixels.shape, image.source))
        return self.examine_parts(masses_of(image, [Segment("in the box", mask)], case.where))

    def search(self, image: Image) -> ExaminedSonogram:
        """Find the masses of a 2D sonogram, and score each. Ask `objection` before trusting the answer.

        Example:
            >>> [(each.mass.mask, each.category) for each in model.search(read_image("sonogram.png")).masses]
        """
        if image.pixels.ndim != 2 or not np.isfinite(image.pixels).all():
            raise InputError(f"{image.source or 'The image'} is not one frame of finite numbers.")
        found = self.finder.search(screen := Screen(image))
        examined = replace(self.examine(screen, [Mass(image, each.mask) for each in found]), was_searched=True)
        if found and found[0].strength >= self.finder.least_strength:
            return examined
        faint = examined.masses[0].score * expit(found[0].strength - self.finder.least_strength) if found else 0
        flags = (*image.flags, *screen.flags, NO_MASS)
        if found and found[0].strength > _DOUBTFUL:
            row, column = np.argwhere(found[0].mask).mean(axis=0)
            flags += (
                Flag("doubtful_place", f"look at column {column:.0f}, row {row:.0f}, and box it if it is a mass"),
            )
        return replace(examined, masses=(), flags=flags, faint_score=min(float(faint), self.cut_off() / 2))

    def examine(self, screen: Screen, masses: Sequence[Mass]) -> ExaminedSonogram:
        """The most suspicious mass comes first. But an image is probably benign only if every mass can be judged."""
        scored = sorted((self.scored(screen, mass) for mass in masses), key=lambda it: (bool(it.objection), -it.score))
        unjudged = sum(bool(each.objection) for each in scored)
        if unjudged and scored[0].category == "3":
            scored.insert(0, scored.pop())
        flags = [*screen.image.flags, *screen.flags, *(flag for each in scored for flag in each.flags)]
        if 0 < unjudged < len(scored):
            flags.append(Flag("parts_not_judged", f"{unjudged} of the parts could not be judged"))
        return ExaminedSonogram(screen, scored, tuple(dict.fromkeys(flags)))

    def examine_parts(self, parts: Sequence[Mass]) -> ExaminedSonogram:
        """The parts of one mask."""
        found = self.examine(Screen(parts[0].image), parts)
        several = Flag("several_parts", f"the mask has {len(parts)} parts, and the most suspicious was scored")
        return replace(found, flags=(several, *found.flags)) if len(parts) > 1 else found

    def scored(self, screen: Screen, mass: Mass) -> ScoredMass:
        pane = screen.pane_round(bounds(mass.mask))
        if self.card.input["descriptors_version"] > 1:  # the first models measured a screen's margins as tissue
            mass = replace(mass, scan=pane.box)
        description = MassDescription.of(mass, screen, self.finder)
        values = self._ordered(
            radiomics([mass], self._radiomics)[0] if self._radiomics else self._descriptors(description)
        )
        score, odd = float(self._scores(values[None])[0]), ~np.isfinite(values) | self._range.far_out(values)
        objection = pane.objection
        if odd.mean() > _UNSUITABLE_SHARE:
            objection = (
                f"it is unlike the training sonograms: {odd.sum()} of {len(odd)} descriptors are unseen or far out"
            )
        is_clear = self.finder.outliner.strength_in(pane.grey, mass.mask[pane.box]) >= _CLEAR
        flags = mass.flags if is_clear else (*mass.flags, UNCLEAR_MASS)
        return ScoredMass(mass, description, values, score, self.category(score), objection, flags)

    def digest(self, given: ExaminedSonogram) -> int:
        return given.screen.digest

    def objection(self, given: ExaminedSonogram) -> str:
        screen = given.screen
        reason = screen.objection_to_searching if given.was_searched else screen.objection
        reason = reason or next((each.objection for each in given.masses), "")
        return reason and f"{screen.image.source or 'The image'}: {reason}."

    def answer(self, given: ExaminedSonogram) -> Prediction:
        extra: dict[str, float] = {"masses_found": len(given.masses)} if given.was_searched else {}
        if given.screen.image.simulated:
            extra["simulated_image"] = True
        if not given.masses:
            return Prediction(given.faint_score, "", given.flags, extra)
        first = given.masses[0]
        return Prediction(first.score, first.category, given.flags, {**first.lexicon_cells, **extra})

    def category(self, score: float) -> str:
        return str(3 + sum(score >= self.card.thresholds[name] for name in ("category_4", "category_5")))

    def cut_off(self, target: str = "") -> float:
        return float(self.card.thresholds["category_4"])

    def cuts_in_card(self, cut_off: float, edges: Sequence[float], target: str = "") -> dict[str, Any]:
        return {"category_4": edges[0], "category_5": edges[1], "category_4_ci95": None}

    def was_rated(self, row: Mapping[str, str]) -> bool:
        """A cancer that was not found would draw the cut of BI-RADS 3 down to nothing."""
        return bool(row["category"])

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

        given = self.examine_parts(masses_of(image, [Segment(name, mask)], image.source or name))
        flags, first = (*self.admit(given, allow_unsuitable), *given.flags), given.masses[0]
        mass, rng, contributions = first.mass, np.random.default_rng(0), {}
        others: Sequence[Mapping[str, float]]
        if self._radiomics:  # votes on radiomic features have no reasons in the lexicon
            masses = [Mass(mass.image, perturb_outline(mass.mask, rng)) for _ in range(OTHER_OUTLINES)]
            others = radiomics(masses, self._radiomics)
        else:
            grey, outline = mass.patch
            outlines = [outline.redrawn(perturb_outline(outline.mass, rng)) for _ in range(OTHER_OUTLINES)]
            others = [
                self._descriptors(first.description._replace(given=describe(Patch(grey, each)))) for each in outlines
            ]
            moves = self._range.contributions(self._estimator, first.values)
            headings = np.array([lexicon.heading_of(name) for name in self._names])
            contributions = {
                each: float(moves[headings == each].sum()) for each in lexicon.HEADINGS if each in headings
            }
        scores = tuple(self._scores(np.array(list(map(self._ordered, others)))).tolist())
        categories = tuple(map(self.category, scores))
        return Assessment(
            first.score, first.category, first.description.words, flags, contributions, scores, categories
        )

    def _descriptors(self, description: MassDescription) -> Mapping[str, float]:
        """A model without networks of its own learnt from given outlines."""
        return description.blended if lexicon.NETWORK in self._names else description.given

    def _scores(self, values: np.ndarray) -> np.ndarray:
        return self.recalibrated(self._estimator(values))

    def _ordered(self, row: Mapping[str, float]) -> np.ndarray:
        return np.array([row.get(name, np.nan) for name in self._names])
