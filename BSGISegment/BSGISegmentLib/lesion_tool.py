"""What the effect does: search the image once, keep the user's choice, preview it, and apply it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from bsgi.errors import BSGIError, InputError
from bsgi.features import mask_contour
from bsgi.segmentation import Candidate, Segmentation
from bsgi_slicer.panels.widgets import signals_blocked
from bsgi_slicer.scene.segments import follow_source
from BSGISegmentLib.applying import apply_outlines
from BSGISegmentLib.effect_options import EffectOptions
from BSGISegmentLib.overlay import Figure, Overlay, shows
from BSGISegmentLib.plane import Plane, Slice, transformed
from BSGISegmentLib.search import note_origins, search


class LesionTool:
    """Each action says whether it worked. If it did not, `message` says why, and the segmentation is as it was."""

    def __init__(self, effect: Any) -> None:
        self.effect = effect
        self.options = EffectOptions(effect, self.pick_rank)
        self.overlay = Overlay(effect)
        self.options.apply.connect("clicked()", self.apply)
        self.options.apply_all.connect("clicked()", self.apply_all)
        self._plane: Plane | None = None
        self._state: object = None
        self._found: Segmentation | None = None
        self.forget()

    @property
    def message(self) -> str:
        return self.options.status.text

    def forget(self) -> None:
        """Drop the user's choice and the preview. The search is kept, for the effect may be back at once."""
        self._slice: Slice | None = None
        self._picked: Candidate | None = None
        self.overlay.remove()

    def refresh(self) -> bool:
        return self._attempt(lambda: None)

    def click(self, view: Any, xy: tuple[int, int]) -> bool:
        """Pick at a position in a slice view."""
        return self._attempt(lambda: self._click(view, xy))

    def pick(self, row: int, column: int, on_slice: Slice | None = None) -> bool:
        """Pick at a pixel, as a click would. A stack needs `on_slice`: the axis (0 for i) and the index."""
        return self._attempt(lambda: self._pick(row, column, on_slice))

    def pick_rank(self, index: int) -> bool:
        def choose() -> None:
            self._picked = self._search()[1].candidates[index]

        return self._attempt(choose)

    def apply(self) -> bool:
        return self._attempt(lambda: self._apply(everything=False))

    def apply_all(self) -> bool:
        return self._attempt(lambda: self._apply(everything=True))

    def _attempt(self, action: Callable[[], str | None]) -> bool:
        problem, said = None, None
        try:
            said = action()
        except BSGIError as error:
            problem = error
        try:
            hint = self._show()
        except BSGIError as error:
            problem, hint = problem or error, ""
            self.overlay.show(None, ())
            self.options.candidates.show((), ())
        self.options.status.say(str(problem or said or hint))
        return problem is None

    def _volume(self) -> Any:
        editor = self.effect.parameterSetNode()
        return editor.GetSourceVolumeNode() if editor else None

    def _search(self) -> tuple[Plane, Segmentation]:
        """The search is kept until its input changes; the level alone does not change it."""
        plane, settings = Plane.of(self._volume(), self._slice), replace(self.options.settings(), level=None)
        use_detection = self.options.value("use_detection", True)
        if self._found is None or self._state != (plane.state, settings, use_detection):
            picked, self._found, self._picked = self._picked, None, None
            self._found = search(plane, settings, use_detection)
            self._state = plane.state, settings, use_detection
            if picked and plane == self._plane:  # or Apply would write another lesion than the one that was clicked
                with suppress(InputError):
                    self._picked = self._found.candidate_at(*picked.spot.pixel)
            self._plane = plane
        return plane, self._found

    def _chosen(self, found: Segmentation) -> Candidate | None:
        return self._picked or next(iter(found.lesions), None)

    def _click(self, view: Any, xy: tuple[int, int]) -> None:
        volume, slice_node = self._volume(), view.mrmlSliceNode()
        if volume is not None and not shows(view.mrmlSliceCompositeNode(), volume):
            raise InputError(_("That view does not show {name}.").format(name=volume.GetName()))
        world = transformed(slicer.util.arrayFromVTKMatrix(slice_node.GetXYToRAS()), np.array([*xy, 0]))
        plane = Plane.through(volume, world, slice_node)
        row, column, off_plane = plane.point_at(world)
        if abs(off_plane) > 0.501:
            raise InputError(_("That point is outside the image. Click on the lesion."))
        self._pick(round(row), round(column), (plane.axis, plane.index))

    def _pick(self, row: int, column: int, on_slice: Slice | None) -> None:
        self._slice = on_slice or self._slice
        self._picked = self._search()[1].candidate_at(row, column)

    def _apply(self, everything: bool) -> str:
        (plane, found), settings = self._search(), self.options.settings()
        if (chosen := self._chosen(found)) is None or (everything and not found.lesions):
            raise InputError(_("No lesion stands out, so nothing was outlined. Click where you see one."))
        leveled = replace(found, settings=settings)
        masks = leveled.masks if everything else [chosen.height_map.mask(settings.contour_level)]
        if not masks or not masks[0].any():
            raise InputError(_("Nothing there is above the level, so nothing was outlined. Lower the level."))
        follow_source(self.effect.parameterSetNode())
        segmentation = self.effect.parameterSetNode().GetSegmentationNode()
        written = apply_outlines(self.effect, plane, masks)
        if written:
            note_origins(segmentation, written, plane, leveled)
        names = ", ".join(segmentation.GetSegmentation().GetSegment(each).GetName() for each in written)
        return _("Outlined {names}.").format(names=names) if written else ""

    def _show(self) -> str:
        """Bring the controls and the preview up to date, and return a hint at what to do next."""
        settings = self.options.settings()
        self.options.load(settings)
        plane, found = self._search()
        chosen = self._chosen(found)
        self.overlay.show(
            plane, _figures(found, chosen, self.options.value("stage", "candidates"), settings.contour_level)
        )
        self._list(found, chosen)
        if chosen is None:
            return _("No lesion stands out. Click where you see one.")
        return _("Press Apply to keep the yellow outline, or click another lesion.")

    def _list(self, found: Segmentation, chosen: Candidate | None) -> None:
        table = self.options.candidates
        rows = [
            (
                rank,
                f"{each.spot.score:.2f}",
                f"{each.spot.sphericity:.2f}",
                _("yes") if each.spot.is_lesion else _("no"),
            )
            for rank, each in enumerate(found.candidates, 1)
        ]
        score = {_("Score"): _("From 0 to 1, by the result of BSGI Detect.")}
        strength = {_("Strength"): _("How clearly it stands out from the tissue. It has no upper limit.")}
        columns = {
            _("Rank"): _("The number beside its outline."),
            **(score if found.method.name == "lesion map" else strength),
            _("Sphericity"): _("How round it is. A circle has 1."),
            _("Lesion"): _("Whether Apply all lesions outlines it. You can still pick one that says no."),
        }
        table.show(list(columns), rows, list(columns.values()))
        with signals_blocked(table.widget):
            table.widget.clearSelection()
            if chosen in found.candidates:
                table.select(found.candidates.index(chosen))


def _figures(found: Segmentation, chosen: Candidate | None, stage: str, level: float) -> list[Figure]:
    if stage in ("breast", "threshold"):
        mask = found.breast.region if stage == "breast" else found.above
        return [Figure(mask_contour(mask))] if mask.any() else []
    labels = {each: str(rank) for rank, each in enumerate(found.candidates, 1)} if stage == "candidates" else {}
    if chosen:
        labels.setdefault(chosen, "")
    figures = [Figure(each.height_map.contour(level), each is chosen, label) for each, label in labels.items()]
    return [figure for figure in figures if len(figure.contour)]
