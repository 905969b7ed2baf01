"""Outlines and measurements out of Slicer and back in."""

from typing import Any

import qt
from slicer.i18n import tr as _

from bsgi_slicer.panels import widgets
from bsgi_slicer.panels.section import Section, chosen_path


class ExportSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, _("Export and import"), collapsed=True)
        self.folder = self.add(_("Folder:"), widgets.folder_picker(), _("Each export gets a new folder in this one."))
        tip = _("Also write the measured projection as a derived DICOM image, and a SEG on it.")
        self.dicom = self.add("", qt.QCheckBox(_("DICOM SEG too")), tip, key="ExportDicom")
        # Not saved with the scene: keeping a patient's identity is asked for anew in every session.
        tip = _("Copy the patient's name, ID and birth date and the study's UID, so that an archive files the SEG.")
        self.keep_identity = self.add("", qt.QCheckBox(_("Keep the patient's identity, for an archive")), tip)
        self.export = self.button(_("Export"), _("Write a .seg.nrrd and the measurements as CSV."), self._export)
        self.table = self.button(_("Add table"), _("Put every measurement into a table node."), self._add_table)
        self.add_buttons(self.export, self.table)
        picker = widgets.file_picker([_("Outlines (*.nrrd *.dcm *.nii *.nii.gz *.png)"), _("All files (*)")])
        self.file = self.add(_("File:"), picker, _("A .seg.nrrd, a DICOM SEG or a mask on this image's grid."))
        self.load = self.button(_("Import"), _("Read the file as this image's outlines."), self._import)
        self.add_buttons(self.load)

    def refresh(self) -> None:
        self.export.enabled = self.table.enabled = self.load.enabled = self.logic.volume is not None
        self.keep_identity.enabled = self.dicom.checked

    def _export(self) -> None:
        folder = chosen_path(self.folder, _("a folder for the export"))
        out = self.logic.export(self.logic.volume, folder, self.dicom.checked, self.keep_identity.checked)
        self.status.say(_("Wrote {folder}.").format(folder=out))

    def _add_table(self) -> None:
        table = self.logic.add_table(self.logic.volume)
        self.status.say(_("Added {name}. The Tables module shows it.").format(name=table.GetName()))

    def _import(self) -> None:
        segmentation = self.logic.import_outlines(self.logic.volume, chosen_path(self.file, _("a file of outlines")))
        self.logic.select(self.logic.volume, segmentation)
        self.panel.refresh()
        self.status.say(_("Read into {name}.").format(name=segmentation.GetName()))
