"""The section that ends every panel: the job's Python and its packages."""

import os
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from bsgi_slicer.jobs import packages
from bsgi_slicer.jobs.python import VARIABLE, other_python, set_other_python
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.widgets import file_picker, signals_blocked, text_box

if TYPE_CHECKING:
    from bsgi_slicer.panels.panel import Panel


class SettingsSection(Section):
    def __init__(self, panel: "Panel") -> None:
        super().__init__(panel, _("Settings"), collapsed=True)
        tip = _("The Python that does the slow work. Blank: Slicer's own. Another must have BSGI's packages.")
        self.python = self.add(_("Job Python:"), file_picker(), tip)
        self._typed = text_box(self.python)
        self._typed.connect("textChanged(QString)", lambda path: set_other_python(path.strip()))
        self.install_button = self.button(
            _("Install packages…"),
            _("Install the packages that BSGI needs. PyTorch waits until a job needs it."),
            self._install,
        )
        self.add_buttons(self.install_button)

    def refresh(self) -> None:
        self.python.enabled = not os.environ.get(VARIABLE)
        if self.python.currentPath.strip() != other_python():
            with signals_blocked(self._typed):
                self.python.currentPath = other_python()

    def _install(self) -> None:
        if other_python():
            self.status.say(_("BSGI installs nothing into another Python. Use that Python's own pip."))
        elif not (lacking := packages.missing()) or packages.offer(lacking):
            self.status.say(_("The packages are installed. PyTorch is offered when a job needs it."))
