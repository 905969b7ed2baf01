"""All that an exam shows without a model: its maps, its lesions, and the measures of each breast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bsgi.core.boxes import widened
from bsgi.core.flags import Flag, has_flag
from bsgi.mri import doubts
from bsgi.mri.anatomy.breasts import Anatomy, find_anatomy, is_cut_off
from bsgi.mri.anatomy.fields import grown, opened, voxels_in
from bsgi.mri.anatomy.mound import Mound, find_mound
from bsgi.mri.anatomy.tissues import Tissues, find_tissues
from bsgi.mri.enhancement import Enhancement
from bsgi.mri.loading import Phases
from bsgi.mri.maps import LEAST_ENHANCEMENT, Maps, subtracted
from bsgi.mri.measurements import ISPY, FTVThresholds, measure_region
from bsgi.mri.regions import EnhancingRegion
from bsgi.mri.search import SPECK_ML, Search, crowded_enhancement, region_score, search
from bsgi.reading.dce.grids import enlarged, point_mm
from bsgi.tables import Row

NO_MOUND = Flag("no_breast_mound", "this side is flat, as after a mastectomy; its wall was searched")
IMPLANT = Flag("implant", "an implant is left out of the breast's volumes")
NO_CONTRAST = Flag("gland_not_seen", "no gland can be told from the fat: there is very little, or suppression is poor")
UNEVEN_FAT = Flag("uneven_fat", "fat suppression is uneven, so the gland may hold some fat: check its mask")
NOT_GIVEN = Flag("no_lesion_given", "you outlined no lesion in this breast, and none of BSGI's own is listed")
_NOISE_FLOOR = 0.5  # of the level that parts air from tissue
_LEAST_GLAND_ML = 1
_MOST_UNLISTED = 2.5  # times the index lesion
_FRAGMENT_ML = 2  # a smaller region may be one clump of what lies round it
_HALO_MM = 8  # of vessels and inflamed gland round a tumour


@dataclass(frozen=True)
class Breast:
    """One breast's findings. Its headline is its index lesion, which is its first region."""

    side: str
    regions: int
    ftv_ml: float | None  # None where nothing was found and that proves nothing
    breast_ml: float | None
    fgt_ml: float | None
    bpe_percent: float | None
    doubts: tuple[Flag, ...] = ()  # why the answer is "cannot tell"
    notes: tuple[Flag, ...] = ()
    unexplained: tuple[EnhancingRegion, ...] = ()


@dataclass(frozen=True, eq=False)
class Mapped:
    phases: Phases
    anatomy: Anatomy
    rise: Enhancement
    tissues: Tissues
    search: Search
    given: list[EnhancingRegion] | None  # the user's lesions
    thresholds: FTVThresholds

    @property
    def sides(self) -> tuple[str, ...]:
        """The breasts imaged; a blank stands for one of unknown side."""
        return tuple(self.anatomy.columns(self.phases))

    @property
    def regions(self) -> list[EnhancingRegion]:
        """The best first, over both breasts."""
        return self.search.regions if self.given is None else self.given

    @property
    def unexplained(self) -> list[EnhancingRegion]:
        """The enhancement because of which the answer is "cannot tell"."""
        return [region for breast in self.breasts for region in breast.unexplained]

    @property
    def flags(self) -> tuple[Flag, ...]:
        """Doubts about which breast is imaged do not apply once both have been found."""
        moot = () if self.anatomy.midline is None else ("side_from_position", "side_in_doubt")
        flags = (*self.phases.flags, *self.anatomy.flags, *(flag for each in self.breasts for flag in each.doubts))
        return tuple(dict.fromkeys(flag for flag in flags if not has_flag([flag], *moot)))

    @cached_property
    def searched(self) -> np.ndarray:
        """The body without the chest, and every region, on the exam's grid."""
        searched = self.phases.refined(grown(self.anatomy.outline.body) & ~self.anatomy.chest)
        for region in self.regions:
            searched[region.box] |= region.inside
        return searched

    @cached_property
    def subtraction(self) -> np.ndarray:
        return subtracted(self.phases.post1, self.phases.pre)

    @cached_property
    def maps(self) -> Maps:
        body = self.phases.refined(grown(self.anatomy.outline.body)) | self.searched
        enhancing = np.flatnonzero(self.on_exam_grid(self.search.enhancing) & self.searched)
        return Maps(self.phases, self.subtraction, body, enhancing, _NOISE_FLOOR * self.anatomy.outline.air_level)

    @cached_property
    def measurements(self) -> list[Row]:
        """Of each region."""
        rows: list[Row] = []
        for rank, region in enumerate(self.regions, 1):
            side = self.anatomy.side_at(region.centre, self.phases)
            row = {"rank": rank, "side": side, "rank_in_breast": 1 + sum(row["side"] == side for row in rows)}
            row |= {"score": region_score(region, self.phases, self.anatomy)}
            place = (
                mound.place_of(point_mm(region.centre, self.phases.geometry)) if (mound := self.mounds[side]) else {}
            )
            rows.append({**row, **measure_region(region, self.phases, self.thresholds), **place})
        return rows

    @cached_property
    def gland(self) -> np.ndarray:
        """On the working grid: fibroglandular tissue, without the lesions that were given or found."""
        gland = self.tissues.gland.copy()
        for region in (*self.search.regions, *(self.given or ())):
            places = region.voxels // self.rise.factors
            places = np.minimum(places, np.subtract(gland.shape, 1))
            box = widened(tuple(map(slice, places.min(axis=0), places.max(axis=0) + 1)), (1, 1, 1), gland.shape)
            lesion = np.zeros_like(gland[box])
            lesion[tuple((places - [part.start for part in box]).T)] = True
            gland[box] &= ~grown(lesion)
        return gland

    @cached_property
    def mounds(self) -> dict[str, Mound | None]:
        """By side; None where it is flat."""
        columns = self.anatomy.columns(self.phases)
        return {side: find_mound(self.anatomy.mounds & columns[side], self.phases.coarse, side) for side in columns}

    @cached_property
    def breasts(self) -> list[Breast]:
        return [self._breast(side, columns) for side, columns in self.anatomy.columns(self.phases).items()]

    def breast_labels(self) -> np.ndarray:
        """On the exam's grid: 1 in the left breast or the only one, and 2 in the right one of two."""
        labels = np.zeros(self.tissues.breasts.shape, np.uint8)
        for label, columns in enumerate(self.anatomy.columns(self.phases).values(), 1):
            labels += self._breast_mask(columns) * np.uint8(label)
        return self.on_exam_grid(labels)

    def on_exam_grid(self, working: np.ndarray) -> np.ndarray:
        return enlarged(working, self.rise.factors, self.phases.pre.shape)

    def _breast_mask(self, columns: np.ndarray) -> np.ndarray:
        return self.tissues.breasts & self.phases.refined(columns & ~self.anatomy.implants, self.rise.factors)

    def _breast(self, side: str, columns: np.ndarray) -> Breast:
        phases, anatomy, mask = self.phases, self.anatomy, self._breast_mask(columns)
        rows = [row for row in self.measurements if row["side"] == side]
        index = self.regions[rows[0]["rank"] - 1] if rows else None
        reasons = doubts.anatomy_doubts(phases, anatomy, columns, index)
        is_flat = not reasons and self.mounds[side] is None
        breast_ml, fgt_ml, bpe = (None, None, None) if reasons or is_flat else self._volumes(mask)
        measured = Breast(side, len(rows), rows[0]["ftv_ml"] if rows else None, breast_ml, fgt_ml, bpe)
        conditions = {
            NO_MOUND: is_flat,
            doubts.CUT_OFF: not is_flat and is_cut_off(anatomy.mounds & columns),
            NO_CONTRAST: not (reasons or is_flat or anatomy.contrast.is_clear),
            UNEVEN_FAT: fgt_ml is not None and self.tissues.is_uneven,
            IMPLANT: (anatomy.implants & columns).any(),
            NOT_GIVEN: self.given is not None and not rows,
        }
        notes = [flag for flag, holds in conditions.items() if holds]
        if self.given is not None:  # the user's lesions do not rest on the search
            return replace(measured, notes=(*reasons, *notes))
        if unexplained := [each for each in self.search.unexplained if anatomy.side_at(each.centre, phases) == side]:
            reasons.append(doubts.UNEXPLAINED)
        if unlisted := self._unlisted(columns, index):
            reasons.append(doubts.UNLISTED)
            unexplained.append(unlisted)
        if not rows or rows[0]["volume_ml"] < SPECK_ML:  # any breast may have a speck, so it proves nothing
            reasons += doubts.absence_doubts(phases, anatomy, self.rise, mask)
            if self.search.may_mask or (bpe or 0) >= LEAST_ENHANCEMENT:
                reasons.append(doubts.STRONG_BACKGROUND)
            if is_flat and not any(self.mounds.values()):  # more likely a breast that was taken for chest
                reasons.append(doubts.IMPLAUSIBLE)
            reasons += [flag for flag in notes if flag is doubts.CUT_OFF]
        if not rows and UNEVEN_FAT in notes:  # bright fat may have been taken for gland, and raised the thresholds
            reasons.append(UNEVEN_FAT)
        if not rows and not reasons:
            measured = replace(measured, ftv_ml=0.0)
        return replace(measured, doubts=tuple(reasons), notes=tuple(notes), unexplained=tuple(unexplained))

    def _unlisted(self, columns: np.ndarray, index: EnhancingRegion | None) -> EnhancingRegion | None:
        """The crowded enhancement that lies in no region, if it far outweighs the `index` lesion."""
        phases = self.phases
        if not (crowded := crowded_enhancement(phases, self.anatomy, self.rise, columns, self.search)):
            return None
        mask = crowded.mask(phases.pre.shape)
        for region in self.regions:
            mask[region.box] &= ~region.inside
        unlisted = replace(crowded, inside=mask[crowded.box].copy())
        if not index:
            return unlisted if unlisted.volume_ml(phases) > SPECK_ML else None
        if index.volume_ml(phases) > _FRAGMENT_ML:
            mask[widened(index.box, voxels_in(_HALO_MM, phases.spacing, mask.shape).tolist(), mask.shape)] = False
        beyond_ml = replace(crowded, inside=mask[crowded.box]).volume_ml(phases)
        return unlisted if beyond_ml > max(_MOST_UNLISTED * index.volume_ml(phases), _FRAGMENT_ML) else None

    def _volumes(self, breast: np.ndarray) -> tuple[float, float | None, float | None]:
        """The breast and its gland in millilitres, and the gland's early rise in percent."""
        gland, voxel_ml = self.gland & breast, self.rise.voxel_ml
        breast_ml = int(np.count_nonzero(breast)) * voxel_ml
        if not self.anatomy.contrast.is_clear:
            return breast_ml, None, None
        # Thin strands are part fat, and the least movement takes them out of their mask.
        thick = opened(gland, np.minimum(2, gland.shape))
        measured = thick if np.count_nonzero(thick) * voxel_ml >= _LEAST_GLAND_ML else gland
        pre, post = (volume[measured].sum(dtype=float) for volume in (self.rise.pre, self.rise.post1))
        gland_ml = int(np.count_nonzero(gland)) * voxel_ml
        rise = float(100 * (post / pre - 1)) if gland_ml >= _LEAST_GLAND_ML and pre > 0 else None
        return breast_ml, gland_ml, rise


def map_exam(
    phases: Phases, lesions: Sequence[EnhancingRegion] | None = None, thresholds: FTVThresholds = ISPY
) -> Mapped:
    """The user's `lesions` take the place of the regions that the search finds."""
    anatomy, rise = find_anatomy(phases), Enhancement.of(phases)
    tissues = find_tissues(phases, anatomy, rise)
    given = None if lesions is None else sorted(lesions, key=lambda each: -region_score(each, phases, anatomy))
    return Mapped(phases, anatomy, rise, tissues, search(phases, anatomy, rise, tissues.gland), given, thresholds)
