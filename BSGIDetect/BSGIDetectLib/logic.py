"""What the panel does, for scripts too. `start_…` returns a job at once; the plain name waits for it."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from bsgi.analysis import STEPS, Heatmaps, Settings, StudyScores
from bsgi.errors import BSGIError, InputError
from bsgi.models import Need, Occlusion, read_card, scoring_need
from bsgi.reading import View
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.panels.panel import Logic
from bsgi_slicer.scene.comparison import Hung, hang_visits
from bsgi_slicer.scene.display import DEFAULT_OPACITY, is_in_sight, lay_over, show_volumes
from bsgi_slicer.scene.hierarchy import patient_and_study
from bsgi_slicer.scene.loading import Loading, load_demo, load_views
from bsgi_slicer.scene.records import Node, read_record, write_record
from bsgi_slicer.scene.segments import images_in_views, outlines_of, segment_masks
from bsgi_slicer.scene.studies import is_used, set_used, study_key, study_of, view_nodes
from bsgi_slicer.scene.views import correct_view, heatmap_of, view_from_node, view_record
from bsgi_slicer.scene.volumes import stated_modality
from BSGIDetectLib.results import Recorder, clear_results, projection_node, result_of, shown_with_heatmaps, signature
from BSGIDetectLib.training_table import NewCase


class BSGIDetectLogic(Logic):
    """
    >>> logic = BSGIDetectLogic()
    >>> logic.load("path/of/study")
    >>> [(breast["side"], breast["score"]) for breast in logic.run().breasts]
    """

    def load(self, *inputs: str | Path) -> list[Node]:
        """Load the views in files and folders, or the demo study if none is given."""
        return (load_views(inputs) if inputs else load_demo()).then(self.take_loaded).wait().nodes

    def take_loaded(self, loading: Loading) -> Loading:
        self.choose_study(loading.nodes[0])
        return loading

    def add_volume(self, node: Node) -> None:
        """Make any 2D volume a view."""
        view_from_node(node)
        if read_record(node, "View") is None:
            write_record(node, "View", patient_and_study(node))
        self.choose_study(node)

    @property
    def modality(self) -> str:
        """The chosen tab. Until one is chosen, `mri` if the scene holds MRI and no gamma view."""
        if chosen := self.parameters.get("Modality"):
            return chosen
        volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        return "mri" if not view_nodes() and "MR" in map(stated_modality, volumes) else "gamma"

    def choose_study(self, node: Node) -> None:
        self.parameters.set("Modality", "gamma")
        self.parameters.set_references("Study", [node, view_nodes()[-1]])

    def study(self) -> list[Node]:
        """The views of the chosen study, or of the newest if something has been loaded since the choice."""
        if not (nodes := view_nodes()):
            return []
        chosen = self.parameters.references("Study")
        return study_of(chosen[0] if chosen and chosen[-1] is nodes[-1] else nodes[-1])

    def views(self) -> list[Node]:
        """The study's views that are in use."""
        return [node for node in self.study() if is_used(node)]

    def correct(self, node: Node, **corrections: str) -> None:
        """Set a view's `side` or `view`. The study's results no longer hold, and go."""
        clear_results(study_of(node))
        correct_view(node, **corrections)
        self.parameters.node.Modified()

    def use(self, node: Node, used: bool) -> None:
        clear_results(study_of(node))
        set_used(node, used)
        self.parameters.node.Modified()

    def settings(self) -> Settings:
        """The panel's settings."""
        get = self.parameters.get
        occlusion = Occlusion(*(get(f"Occlusion{name.title()}", usual) for name, usual in vars(Occlusion()).items()))
        return Settings(
            model=get("Model") or Settings.model,
            occlusion=occlusion if get("Heatmap") == "occlusion" else None,
            allow_unsuitable=get("AllowUnsuitable", False),
            device=get("Device", Settings.device),
        )

    def run(self, settings: Settings | None = None) -> StudyScores:
        """Score the study and add its heatmaps to the scene."""
        return self.start_run(settings).wait()

    def start_run(self, settings: Settings | None = None) -> Job:
        if not (nodes := self.views()):
            raise InputError(_("There is no view to score. Load a study first."))
        recorder = Recorder(nodes, _views_of(nodes), (settings or self.settings()).anchored())
        needs_torch = torch_need(recorder.settings) == "yes"
        job = start_job("bsgi.analysis:analyze_study", recorder.views, recorder.settings, needs_torch=needs_torch)
        with slicer.util.RenderBlocker():
            recorder.set_heatmaps_aside()
            clear_results(self.study())
        shown = images_in_views()

        def take(part: StudyScores | Heatmaps) -> None:
            recorder.take(part)
            if isinstance(part, StudyScores):
                if images_in_views() == shown or any(map(is_in_sight, nodes)):  # else the user has gone on
                    self.show(nodes)
                self.parameters.node.Modified()
            else:  # the user may have chosen what to look at by now
                lay_over(shown_with_heatmaps(nodes[part.index]), self.parameters.get("Opacity", DEFAULT_OPACITY))

        return job.on_part(take).then(lambda _nothing: recorder.scores).on_finished(recorder.remove_spares)

    def show(self, nodes: Sequence[Node], projection: str = "") -> None:
        """Show views side by side, under their heatmaps."""
        present = [node for node in nodes if slicer.mrmlScene.IsNodePresent(node)]
        layers = [(projection_node(node, projection), heatmap_of(node, projection)) for node in present]
        show_volumes(layers, self.parameters.get("Opacity", DEFAULT_OPACITY))

    def other_visits(self) -> list[Node]:
        """One view of each breast and other study of this patient that has a view in common with the chosen study."""
        others = [other for _own, other in self._like_views()]
        return list({(study_key(node), view_record(node)["side"]): node for node in others}.values())

    def compare(self, other: Node) -> list[Node]:
        """Hang the chosen study beside that of `other`, for the breast that it shows. Returns the upper two views."""
        from bsgi.segmentation import Breast

        wanted = study_key(other), view_record(other)["side"]
        pairs = [pair for pair in self._like_views() if (study_key(pair[1]), view_record(pair[1])["side"]) == wanted]
        in_time = [sorted(pair, key=lambda node: view_record(node).get("acquired") or "") for pair in pairs[:2]]
        hung = {node: Hung(node, Breast(view_from_node(node)).level) for pair in in_time for node in pair}
        hang_visits([(hung[earlier], hung[later]) for earlier, later in in_time])
        return in_time[0]

    def _like_views(self) -> list[tuple[Node, Node]]:
        """Each view of the chosen study with the same view of the patient's other studies."""

        def shown(node: Node) -> list[str]:
            return [view_record(node).get(name, "") for name in ("patient", "side", "view")]

        study = self.study()
        others = [node for node in view_nodes() if node not in study and all(shown(node))]
        return [(own, other) for own in study for other in others if shown(own) == shown(other)]

    def report(self, folder: str | Path | None = None) -> Path:
        """Write all that `bsgi analyze` writes into a new folder inside `folder`, and return the report's path."""
        return self.start_report(folder).wait()

    def start_report(self, folder: str | Path | None = None) -> Job:
        nodes = [node for node in self.views() if result_of(node)]
        if not nodes:
            raise InputError(_("Run first: the report is of the scores that are shown."))
        views, results = _views_of(nodes), [result_of(node) or {} for node in nodes]
        settings = Settings.from_record(results[0]["settings"])
        same_images = [signature(view) for view in views] == [result["image"] for result in results]
        if not same_images or read_card(settings.model).checksum != results[0]["model"]["checksum"]:
            raise BSGIError(_("The images or the model have changed since they were scored. Run again."))
        parent = Path(folder or slicer.app.temporaryPath)
        parent.mkdir(parents=True, exist_ok=True)
        out = Path(tempfile.mkdtemp(prefix=f"bsgi-{datetime.now():%Y%m%d-%H%M%S}-", dir=parent))
        settings = replace(settings, steps=STEPS, device=self.settings().device)
        job = start_job(
            "bsgi.analysis:analyze", views, out, settings=settings, needs_torch=torch_need(settings) == "yes"
        )
        return job.then(lambda summary: summary.report)

    def set_label(self, node: Node, label: int | None) -> None:
        """1 for a view with a lesion, 0 for one without, and None to keep it out of training tables."""
        write_record(node, "Label", label)

    def add_to_table(self, table: str | Path, patient: str = "") -> int:
        """Add the study's labelled views, with their outlines, to a cases table. Returns its number of rows."""
        return self.start_adding(table, patient).wait()

    def start_adding(self, table: str | Path, patient: str = "") -> Job:
        labelled = [node for node in self.views() if read_record(node, "Label") is not None]
        if not labelled:
            raise InputError(_("Give at least one view a label."))
        cases = [_case_of(node, patient.strip()) for node in labelled]
        return start_job("BSGIDetectLib.training_table:add_cases", Path(table), cases, outlives_scene=True)

    def train(self, cases: str | Path, out: str | Path, **settings: Any) -> Any:
        """As `bsgi train detector`. `settings` are those of `TrainingSettings`."""
        return self.start_training(cases, out, **settings).wait()

    def start_training(self, cases: str | Path, out: str | Path, **settings: Any) -> Job:
        from bsgi.detection import TrainingSettings

        settings.setdefault("device", self.parameters.get("Device", Settings.device))
        chosen = TrainingSettings(**settings)
        function = "bsgi.detection:train_detector"
        return start_job(function, Path(cases), Path(out), settings=chosen, needs_torch=True, outlives_scene=True)


def torch_need(settings: Settings) -> Need:
    return scoring_need(settings.model, settings.device, settings.steps)


def _views_of(nodes: Sequence[Node]) -> list[View]:
    """Views of one study, each with a name of its own, even where the files give neither."""
    views = [view_from_node(node) for node in nodes]
    names = [view.source for view in views]
    sources = [name if names.count(name) == 1 else f"{name} #{number}" for number, name in enumerate(names, 1)]
    return [
        replace(view, source=source, study=view.study or ("" if view.patient else "scene"))
        for view, source in zip(views, sources, strict=True)
    ]


def _case_of(node: Node, patient: str) -> NewCase:
    label, outlines = read_record(node, "Label"), outlines_of(node)
    if not (patient := patient or view_record(node).get("patient", "")):
        raise InputError(_("{name} has no patient ID. Type one: splits are by patient.").format(name=node.GetName()))
    masks = [mask for _name, mask in segment_masks(outlines, node)] if outlines and label else []
    files = read_record(node, "Origin", {}).get("files", [])
    return NewCase(replace(view_from_node(node), patient=patient), label, masks, tuple(map(Path, files)))
