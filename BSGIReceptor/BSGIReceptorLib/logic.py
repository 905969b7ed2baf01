"""What the panel does, for scripts too. Slow steps return a job at once; its `wait()` gives the result."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from bsgi.classifiers import ClassifierSettings
from bsgi.errors import InputError
from bsgi.models import read_card
from bsgi_slicer.jobs import packages
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.jobs.runner import queue_job, start_job
from bsgi_slicer.panels.panel import Logic
from bsgi_slicer.scene.display import is_in_sight, show_volume
from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.segments import add_outlines, outlines_of, require_same_image, segment_masks
from bsgi_slicer.scene.views import add_view, file_view, measurable, view_record
from bsgi_slicer.scene.volumes import image_from_node, is_picture, stated_modality, with_trusted_spacing
from BSGIReceptorLib import result_nodes

if TYPE_CHECKING:
    from bsgi.features import FeatureSettings
    from BSGIReceptorLib.work import Outlined, Simulated

SLICER_RADIOMICS = "slicerradiomics"


class BSGIReceptorLogic(Logic):
    """
    >>> logic = BSGIReceptorLogic()
    >>> logic.choose(volume, segmentation)
    >>> logic.measure().wait().rows[0].features["tbr_mean"]
    >>> logic.predict("path/of/model").wait()[0].answers
    """

    def choose(self, volume: Node, segmentation: Node | None = None, segment_id: str = "") -> None:
        """Work on one segment, or by default on all. The default segmentation is the volume's own."""
        volume = measurable(volume)
        if volume is not self.volume and (code := stated_modality(volume)):
            self.parameters.set("Modality", "ultrasound" if code == "US" else "gamma")
        self.parameters.set_reference("Volume", volume)
        self.parameters.set_reference("Segmentation", segmentation or outlines_of(volume))
        self.parameters.set("Segment", segment_id)

    def show(self) -> None:
        """Show the chosen image, unless it is in sight."""
        if self.volume and self.volume.GetImageData() and not is_in_sight(self.volume):
            show_volume(self.volume)

    @property
    def volume(self) -> Node | None:
        return self.parameters.reference("Volume")

    @property
    def segmentation(self) -> Node | None:
        return self.parameters.reference("Segmentation")

    @property
    def preset(self) -> str:
        """The chosen preset or parameter file. Blank is whatever suits the image."""
        preset = self.parameters.get("Preset", "")
        if preset == "file" and not Path(preset := self.parameters.get("ParameterFile", "")).is_file():
            raise InputError(_("Choose a PyRadiomics parameter file."))
        return preset

    def segment_names(self) -> dict[str, str]:
        """The segmentation's segments by ID. A repeated name gets a number."""
        names: dict[str, str] = {}
        if self.segmentation is None:
            return names
        segments = self.segmentation.GetSegmentation()
        for each in segments.GetSegmentIDs():
            name = segments.GetSegment(each).GetName().strip() or each
            options = (name if number == 1 else f"{name} ({number})" for number in count(1))
            names[each] = next(option for option in options if option not in names.values())
        return names

    def chosen_ids(self) -> list[str]:
        names, wanted = self.segment_names(), self.parameters.get("Segment", "")
        return [wanted] if wanted in names else list(names)

    def inputs_state(self) -> tuple[Any, ...]:
        """Changes when the image, the choice or an outline does, so that no result is shown for other inputs."""
        volume, segmentation = self.volume, self.segmentation
        if not (volume and volume.GetImageData() and segmentation):
            return ()
        segments = segmentation.GetSegmentation()
        source = segments.GetSourceRepresentationName()
        outlines = [segments.GetSegment(each).GetRepresentation(source) for each in segments.GetSegmentIDs()]
        times = [each.GetMTime() for each in (volume.GetImageData(), *outlines) if each]
        choices = [self.parameters.get(key) for key in ("Preset", "ParameterFile", "Extractor")]
        return volume, segmentation, volume.GetSpacing(), self.chosen_ids(), self.segment_names(), times, choices

    def outlined(self, modality: str = "") -> "Outlined":
        """The chosen image and segments as arrays. `modality` is for an image that does not say."""
        from bsgi.reading import Segment
        from BSGIReceptorLib.work import Outlined

        volume, names = self.volume, self.segment_names()
        if volume is None:
            raise InputError(_("Choose an image."))
        if not names:
            raise InputError(_("Choose a segmentation with at least one segment. BSGI Segment can draw one."))
        require_same_image(self.segmentation, volume)
        image = with_trusted_spacing(image_from_node(volume), volume, modality)
        masks = [mask for _name, mask in segment_masks(self.segmentation, volume)]
        if not any(mask.any() for mask in masks):
            _require_overlap(self.segmentation, volume, names[self.chosen_ids()[0]])
        segments = [Segment(name, mask) for name, mask in zip(names.values(), masks, strict=True)]
        return Outlined(image, segments, [list(names).index(each) for each in self.chosen_ids()])

    def measure(self) -> Job:
        """The features of the chosen segments, as a `MeasuredLesions`. They also go into a table node."""
        outlined, segmentation = self.outlined(), self.segmentation
        job = self._start("work:measure", outlined, self._feature_settings(outlined))
        return job.on_done(lambda measured: result_nodes.store_features(segmentation, measured))

    def add_to_cohort(self, table: str | Path, labels: Mapping[str, str], patient: str = "", side: str = "") -> Job:
        """Add the chosen segments to a feature table. The patient and side default to what the image's header says."""
        outlined, known = self.outlined(), view_record(self.volume)
        about = {name: known.get(name, "") for name in ("patient", "side", "view")}
        about |= {name: text for name, text in (("patient", patient.strip()), ("side", side)) if text}
        about |= {"scanner": known["camera"]} if known.get("camera") else {}
        if not about["patient"]:
            raise InputError(_("Give the patient's ID. Validation keeps each patient's lesions together."))
        settings, path = self._feature_settings(outlined), Path(table).absolute()
        return self._start("cohort_table:add_lesions", outlined, settings, path, about, dict(labels))

    def train(self, cases: str | Path, out: str | Path, labels: str | Path | None = None, **settings: Any) -> Job:
        """As `bsgi train classifier`, with the fields of `ClassifierSettings`. The result is the metrics by target."""
        function = "bsgi.classifiers:train_classifier"
        return start_job(function, cases, out, ClassifierSettings(**settings), labels=labels, outlives_scene=True)

    def validate(
        self, cases: str | Path, out: str | Path, model: str | Path, labels: str | Path | None = None, **options: Any
    ) -> Job:
        """As `bsgi.validate`. The result is the metrics by target."""
        return start_job(
            "bsgi.analysis:validate", cases, out, str(model), labels=labels, outlives_scene=True, **options
        )

    def evaluate(self, table: str | Path, out: str | Path, **options: Any) -> Job:
        """As `bsgi.evaluate`. The result is the lines that the command prints."""
        return start_job("BSGIReceptorLib.work:evaluate", Path(table), Path(out), outlives_scene=True, **options)

    def predict(
        self, model: str | Path, allow_unsuitable: bool = False, clinical: Mapping[str, str] | None = None
    ) -> Job:
        """A `Predicted` for each chosen segment, measured as the model's lesions were. A table node gets them.

        `clinical` has the patient's site and covariates by column, as text, for a model that needs them.
        """
        from bsgi.features import FeatureSettings

        card, outlined, segmentation = read_card(model), self.outlined(), self.segmentation
        if card.task != "classifier":
            raise InputError(_("{model} is not a classifier of lesion features.").format(model=model))
        record = card.input["feature_settings"]
        settings = FeatureSettings.from_record(record) if record else self._feature_settings(outlined)
        about = dict(clinical or {}), view_record(self.volume).get("camera", "")
        job = self._start("work:predict", outlined, settings, str(model), allow_unsuitable, *about)
        return job.on_done(lambda predicted: result_nodes.store_predictions(segmentation, predicted, card))

    def predict_cohort(
        self, results: str | Path, model: str | Path, allow_unsuitable: bool = False, sheet: Path | None = None
    ) -> Job:
        """Score the lesions in a folder of `bsgi analyze`, into a table there. The result is a `CohortCalls`."""
        function = "BSGIReceptorLib.work:predict_cohort"
        return start_job(function, Path(results), str(model), allow_unsuitable, sheet, outlives_scene=True)

    def simulate_cohort(self, folder: str | Path) -> Job:
        """Write the simulated cohort, and choose a lesion of one more patient. The result is the cases table's path."""
        return start_job("BSGIReceptorLib.work:simulate", Path(folder)).then(self._choose_new_patient)

    def _choose_new_patient(self, simulated: "Simulated") -> Path:
        volume = add_view(simulated.view, _("Simulated patient"))
        file_view(volume)
        self.choose(volume, add_outlines(volume, _("Simulated outline"), [(_("Lesion"), simulated.mask)]))
        show_volume(volume)
        return simulated.cases

    def _feature_settings(self, outlined: "Outlined") -> "FeatureSettings":
        from bsgi.classifiers import usual_preset
        from bsgi.features import preset_settings, slicer_settings

        get = self.parameters.get
        make = slicer_settings if get("Extractor") == SLICER_RADIOMICS else preset_settings
        if get("Preset") == "file":
            return start_job(f"{make.__module__}:{make.__name__}", self.preset).wait()  # Slicer bundles no YAML reader
        if make is slicer_settings:
            return make(get("Preset") or "pyradiomics")
        if get("Modality") == "ultrasound" and not outlined.image.modality:  # the tab says what a picture cannot
            return make(get("Preset") or "ultrasound")
        return make(get("Preset") or usual_preset(outlined.image, is_picture(self.volume)))

    def _start(self, function: str, outlined: "Outlined", settings: "FeatureSettings", *arguments: Any) -> Job:
        """Run `function` on the features. Measuring alone needs only the packages that Slicer bundles."""
        from bsgi.features import modality_of

        if function != "work:measure":
            packages.require(False)
        outlined = replace(outlined, image=with_trusted_spacing(outlined.image, self.volume, modality_of(settings)))
        source: Any = settings
        if settings.extractor == SLICER_RADIOMICS:
            from BSGIReceptorLib.radiomics_extension import extract

            source = extract(self.volume, outlined, settings)
        return queue_job(f"BSGIReceptorLib.{function}", (outlined, source, *arguments))


def _require_overlap(segmentation: Node, volume: Node, segment: str) -> None:
    """Outlines that were drawn on another image are empty on this one's grid, and that is not the cause to report."""
    theirs, ours = [0.0] * 6, [0.0] * 6
    segmentation.GetRASBounds(theirs)
    volume.GetRASBounds(ours)
    is_drawn = theirs[0] < theirs[1]
    if is_drawn and any(theirs[low] > ours[low + 1] or theirs[low + 1] < ours[low] for low in (0, 2, 4)):
        spans = [
            "R {:.0f} to {:.0f}, A {:.0f} to {:.0f}, S {:.0f} to {:.0f} mm".format(*each) for each in (theirs, ours)
        ]
        message = _("Segment {segment!r} lies outside {image}: the outlines span {0}, and the image {1}.")
        raise InputError(message.format(*spans, segment=segment, image=volume.GetName()))
