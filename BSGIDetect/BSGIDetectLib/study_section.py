"""Loading a study, and correcting what its files say."""

import slicer
from slicer.i18n import tr as _

from bsgi_slicer.jobs.job import Job
from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.widgets import ask_for_folder, choice, signals_blocked
from bsgi_slicer.scene.loading import Loading, load_demo, load_views
from bsgi_slicer.scene.records import Node, has_record
from bsgi_slicer.scene.studies import VIEW_NAMES, is_used, study_key, view_nodes
from bsgi_slicer.scene.views import head_nodes, is_view, view_record, whole_of
from bsgi_slicer.scene.volumes import image_from_node, is_planar, stated_modality, with_trusted_spacing
from BSGIDetectLib.view_table import Column, ViewTable


class StudySection(Section):
    modality = "gamma"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Study"))
        tip = _("Load the planar gamma views in a folder and its subfolders. Slicer's DICOM browser works too.")
        self.folder_button = self.button(_("Load folder…"), tip, self._load_folder)
        tip = _("Simulate a study of both breasts. Nothing is downloaded.")
        self.demo_button = self.button(_("Load demo study"), tip, lambda: self._load(load_demo(show=False)))
        self.add_buttons(self.folder_button, self.demo_button)

        self.volume = self.add(
            _("Add from scene:"), choice({}), _("Use a 2D image that is already in Slicer as a view.")
        )
        self.volume.connect("currentIndexChanged(int)", lambda: self._on_volume())
        self.studies = self.add(_("Study:"), choice({}), _("The scene's studies, by patient ID and date."))
        self.studies.connect("currentIndexChanged(int)", self._on_study)
        self._firsts: list[Node] = []
        tip = _("Show one breast at two visits, on the same scale. The earlier visit is on the left.")
        self.compare = self.add(_("Compare with:"), choice({}), tip)
        self.compare.connect("currentIndexChanged(int)", lambda index: self.attempt(lambda: self._on_compare(index)))
        self._comparisons: list[Node] = []

        sides, views = {"": "?", "R": _("Right"), "L": _("Left")}, {"": "?"} | {name: name for name in VIEW_NAMES}
        self.table = ViewTable(
            [
                self._correctable(_("Side"), _("A view with no side is left out of the breast scores."), "side", sides),
                self._correctable(_("View"), _("The direction in which the breast was imaged."), "view", views),
                Column(
                    _("Use"),
                    _("Choose No to leave a view out, such as a copy of another."),
                    lambda node: "yes" if is_used(node) else "no",
                    {"yes": _("Yes"), "no": _("No")},
                    lambda node, answer: self.logic.use(node, answer == "yes"),
                ),
                Column(_("Read as"), _("Detector heads and pixel size."), _description),
            ]
        )
        self.add("", self.table.widget, _("The study's views. Correct a side or view here."))

    def refresh(self) -> None:
        study = self.logic.study()
        self._firsts = list({study_key(node): node for node in view_nodes()}.values())
        with signals_blocked(self.studies):
            self.studies.clear()
            self.studies.addItems([_study_name(node) for node in self._firsts])
            self.studies.setCurrentIndex(next((index for index, node in enumerate(self._firsts) if node in study), -1))
        self.box.text = _("Study: {name}").format(name=_study_name(study[0])) if study else _("Study")
        self.show_rows(len(self._firsts) > 1, self.studies)
        self._list_volumes()
        self._list_comparisons()
        self.table.show_views(study)
        # The job has its own copy of the views, so they must not change under it.
        self.table.widget.enabled = not self.panel.run.status.busy
        self.folder_button.enabled = self.demo_button.enabled = not self.status.busy
        if not study:
            self.suggest(self.folder_button)

    def _list_comparisons(self) -> None:
        self._comparisons, sides = self.logic.other_visits(), {"L": _("left breast"), "R": _("right breast")}
        records = map(view_record, self._comparisons)
        names = [f"{(each.get('acquired') or '')[:10] or _('No date')}, {sides[each['side']]}" for each in records]
        with signals_blocked(self.compare):
            self.compare.clear()
            self.compare.addItems([_("Choose a visit…"), *names])
        self.show_rows(bool(names), self.compare)

    def _on_compare(self, index: int) -> None:
        if index > 0:
            earlier, later = map(_study_name, self.logic.compare(self._comparisons[index - 1]))
            self.status.say(_("Compared {earlier} (left) with {later} (right).").format(earlier=earlier, later=later))

    def _list_volumes(self) -> None:
        volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        others = [each for each in volumes if not has_record(each, "Legend") and not is_view(whole_of(each))]
        others = [each for each in others if is_planar(each) and stated_modality(each) not in ("MR", "US")]
        with signals_blocked(self.volume):
            self.volume.clear()
            self.volume.addItem(_("Choose a 2D volume…"), "")
            for each in others:
                self.volume.addItem(each.GetName(), each.GetID())
        self.show_rows(bool(others), self.volume)

    def _correctable(self, heading: str, tip: str, name: str, options: dict[str, str]) -> Column:
        return Column(
            heading,
            tip,
            lambda node: view_record(node).get(name, ""),
            options,
            lambda node, value: self.logic.correct(node, **{name: value}),
        )

    def _load_folder(self) -> None:
        if folder := ask_for_folder(_("Choose a study's folder")):
            self._load(load_views([folder], show=False))

    def _load(self, job: Job) -> None:
        self.status.run(lambda: job.then(self.logic.take_loaded).on_done(self._loaded))

    def _loaded(self, loading: Loading) -> None:
        if not self.panel.is_left:
            self.logic.show(self.logic.views())
        if problems := loading.problems:
            heading = _("Files not loaded: {count}.").format(count=len(problems))
            self.status.say("\n".join([heading, *problems[:3], "…" if problems[3:] else ""]).strip())

    def _on_volume(self) -> None:
        if node := slicer.mrmlScene.GetNodeByID(self.volume.currentData):
            self.attempt(lambda: self.panel.receive(node))

    def _on_study(self, index: int) -> None:
        self.logic.choose_study(self._firsts[index])
        self.logic.show(self.logic.views())


def _study_name(node: Node) -> str:
    record = view_record(node)
    name = record.get("patient") or (_("No patient ID") if record.get("study") else _("Images without IDs"))
    return ", ".join(filter(None, (name, (record.get("acquired") or "")[:10])))


def _description(node: Node) -> str:
    spacing = with_trusted_spacing(image_from_node(node), node, "NM").geometry.spacing_mm if is_planar(node) else None
    size = " × ".join(dict.fromkeys(f"{each:.3g}" for each in spacing)) + " mm" if spacing else _("no size")
    return _("2 heads, {size}").format(size=size) if len(head_nodes(node)) == 2 else size
