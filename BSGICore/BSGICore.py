"""The hidden module that the others depend on. Its folder puts `bsgi` and `bsgi_slicer` on Slicer's path."""

from typing import Any

from slicer.i18n import tr as _

from bsgi_slicer.panels.panel import Module


class BSGICore(Module):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent, _("BSGI Core"), _("Loads planar gamma images, and the demo study."), ())
        parent.hidden = True
