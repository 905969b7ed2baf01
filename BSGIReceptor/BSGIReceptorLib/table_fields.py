"""What the sections that read a table share: the fields that say how to read it, and where their results go."""

from itertools import count
from pathlib import Path

import qt
from slicer.i18n import tr as _

from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.widgets import Widget


def add_label_fields(section: Section, key_prefix: str = "") -> dict[str, Widget]:
    """The fields for unusual labels, by the command's option."""
    return {
        name: section.add(label, qt.QLineEdit(), tip, key_prefix + name.title(), name)
        for name, label, tip in (
            (
                "positive",
                _("Positive values:"),
                _("Labels that mean positive, if they are unusual. Or a cut-off: 10%."),
            ),
            ("negative", _("Negative values:"), _("Labels that mean negative, if they are unusual.")),
        )
    }


def add_patient_field(section: Section, key: str) -> Widget:
    tip = _("The column of patient IDs, if it has an unusual name.")
    return section.add(_("Patient column:"), qt.QLineEdit(), tip, key, "patient")


def listed(edit: Widget) -> tuple[str, ...]:
    """The words between a field's commas."""
    return tuple(filter(None, map(str.strip, edit.text.split(","))))


def new_folder(table: Path, kind: str) -> Path:
    folders = (table.with_name(f"{table.stem}-{kind}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())
