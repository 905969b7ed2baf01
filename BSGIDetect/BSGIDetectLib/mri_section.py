"""The DCE-MRI part of the panel: choosing an exam and its phases, and mapping it."""

from typing import TYPE_CHECKING

import qt
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi_slicer.panels.models import ModelChooser
from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section, chosen_path
from bsgi_slicer.panels.widgets import Note, choice, folder_picker, node_selector
from BSGIDetectLib.mri_lesion_section import MRILesionControls
from BSGIDetectLib.mri_logic import MRILogic
from BSGIDetectLib.mri_results import MRIResults
from BSGIDetectLib.mri_training import MRITraining

if TYPE_CHECKING:
    from bsgi.reading import Exam


class MRISection(Section):
    modality = "mri"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Exam"))
        self.mri = MRILogic(self.parameters)
        self.exam: Exam | None = None
        self._mapped: Exam | None = None
        self._found_in = ""
        sources = choice({"folder": _("A folder"), "scene": _("Volumes in the scene")})
        self.source = self.add(_("Exam from:"), sources, _("Where the three phases are."), "MRISource")
        tip = _("One exam as the scanner left it, or NIfTI or NRRD files named pre, post1 and post2.")
        self.folder = self.add(_("Folder:"), folder_picker(), tip, "MRIFolder")
        labels = {"Pre": _("Pre-contrast:"), "Post1": _("First post:"), "Post2": _("Second post:")}
        tip = _("A fat-suppressed T1-weighted volume. Change it if the choice is wrong.")
        self.series = [self.add(label, choice({}), tip) for label in labels.values()]
        self.volumes = [
            self.add(label, node_selector("vtkMRMLScalarVolumeNode"), tip, f"MRI{key}") for key, label in labels.items()
        ]
        self.basis = self.add("", Note(), _("How the phases were chosen."))
        tip = _("Move the other phases onto the first post-contrast one. Slower.")
        self.motion = self.add("", qt.QCheckBox(_("Correct motion")), tip, "MRIMotion")
        self._add_settings(self.advanced())
        self.find_button = self.button(_("Find phases"), _("Read the folder's headers."), self._find)
        self.map_button = self.button(_("Map"), _("Make the maps and rank the enhancing regions."), self._map)
        self.add_buttons(self.find_button, self.map_button)
        self.results = MRIResults(self, self.mri)
        self.given = MRILesionControls(self, self.mri, self.results)
        self.results.add_plot()
        self.training = MRITraining(self)

    def _add_settings(self, more: Section) -> None:
        sides = choice({"": _("Automatic"), "L": _("Left"), "R": _("Right")})
        self.side = more.add(_("Side:"), sides, _("For an exam of one breast whose files do not say which."), "MRISide")
        tip = _("No MRI model comes with BSGI. Train one below, or choose one that you were given.")
        self.scoring = more.add("", qt.QCheckBox(_("Score with a model")), tip, "MRIScore")
        self.chooser = ModelChooser(more, ["mri"], "MRIModel")
        tip = _("Give a score, marked as such, even if the model cannot judge the exam.")
        self.allow = more.add("", qt.QCheckBox(_("Score unsuitable exams")), tip, "MRIAllow")

    def refresh(self) -> None:
        from_folder = self.source.currentData == "folder"
        if self.folder.currentPath != self._found_in:  # one exam's phases must not stay for the next
            self.exam = None
        self.show_rows(from_folder, self.folder)
        self.show_rows(from_folder and self.exam is not None, *self.series, self.basis)
        self.show_rows(not from_folder, *self.volumes)
        self.find_button.setVisible(from_folder)
        self.find_button.enabled = not self.status.busy
        self.map_button.enabled = not self.status.busy and (self.exam is not None or not from_folder)
        self.results.refresh()
        self.given.refresh()
        if self.mri.record.get("regions") and (self.exam is None or self.exam is self._mapped):
            self.suggest(self.results.measure_button)
        else:
            self.suggest(self.find_button if from_folder and self.exam is None else self.map_button)

    def use_model(self, model: str) -> None:
        self.chooser.choose(model)
        self.parameters.set("MRIScore", True)

    def _find(self) -> None:
        folder, typed = chosen_path(self.folder, _("an exam's folder")), self.folder.currentPath
        self.status.run(lambda: self.mri.start_finding(folder).on_done(lambda exam: self._offer(exam, typed)))

    def _offer(self, exam: "Exam", folder: str) -> None:
        from bsgi.reading import why_not_a_phase

        self.exam, self._found_in = exam, folder
        for box, chosen in zip(self.series, exam.choice.phases, strict=True):
            box.clear()
            box.addItem(_("Choose…"), "")
            for volume in sorted(exam.volumes, key=lambda volume: bool(why_not_a_phase(volume))):
                box.addItem(volume.label + (f": {why}" if (why := why_not_a_phase(volume)) else ""), volume.key)
            box.setCurrentIndex(box.findData(chosen.key) if chosen else 0)
        problem = exam.choice.problem or exam.problem
        self.basis.say(f"⚠ {problem}" if problem else _("Chosen by {basis}.").format(basis=exam.choice.basis))

    def _chosen_exam(self) -> "Exam":
        assert self.exam
        keys = [box.currentData for box in self.series]
        if not all(keys):
            raise InputError(_("Choose a series for each of the three phases."))
        unchanged = keys == [volume.key for volume in self.exam.choice.found]
        return self.exam if unchanged else self.exam.with_phases(",".join(keys))

    def _map(self) -> None:
        from_folder = self.source.currentData == "folder"
        source = self._chosen_exam() if from_folder else [selector.currentNode() for selector in self.volumes]
        if self.scoring.checked:
            self.chooser.card()  # says what is wrong with the model before the work starts
        model = self.chooser.model if self.scoring.checked else ""
        settings = (model, self.side.currentData, self.motion.checked, self.allow.checked, self.given.thresholds)
        self._mapped = self.exam
        self.status.run(lambda: self.mri.start_mapping(source, *settings).on_done(self._show_mapped))

    def _show_mapped(self, _volume: object) -> None:
        if self.panel.is_left:
            self.results.choose_first()
        else:
            self.results.show_first()
