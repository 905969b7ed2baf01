"""One button from a cohort's reviewed cases to a new model."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.panels import widgets
from bsgi_slicer.panels.models import training_summary
from bsgi_slicer.panels.section import Section

if TYPE_CHECKING:
    from bsgi.learning import TrainingResult
    from bsgi_slicer.panels.cohort_section import CohortSection

_NEXT_RUN = "CohortNextRun"


class Retraining(Section):
    """`use` makes a model the panel's own. The next run then gets a new folder, and the corrections of this one."""

    def __init__(
        self, cohort: "CohortSection", use: Callable[[Path], None], settings: Callable[[], dict[str, Any]]
    ) -> None:
        super().__init__(cohort.panel, _("Learn from the review"), inside=cohort)
        self._cohort, self._use, self._settings = cohort, use, settings
        tip = _(
            "Train the detector further on the cases that you have reviewed or labelled. "
            "It takes minutes, and uses the settings under Train a detector."
        )
        self.train_button = self.button(_("Retrain"), tip, self._start)
        tip = _("Open the training report in the browser.")
        self.report_button = self.button(
            _("Training report"), tip, lambda: widgets.open_file(self._model / "report.html")
        )
        self.add_buttons(self.train_button, self.report_button)

    def earlier_run(self, out: Path) -> str | None:
        """The run whose corrections a run in `out` carries on with."""
        planned = self.parameters.get(_NEXT_RUN) or {}
        return planned["earlier"] if planned.get("out") == str(out) else None

    def refresh(self) -> None:
        self.train_button.enabled = not (self.status.busy or self._cohort.status.busy or self._cohort.cases.status.busy)
        self.report_button.enabled = bool(self.parameters.get(_NEXT_RUN))

    @property
    def _model(self) -> Path:
        return Path(self.parameters.get(_NEXT_RUN)["model"])

    def _start(self) -> None:
        listed, settings = self._cohort.cases.out, self._settings()
        out = listed if listed.is_absolute() else self._cohort.results_folder()
        self.status.run(
            lambda: start_job("bsgi.analysis:retrain", out, needs_torch=True, outlives_scene=True, **settings).on_done(
                lambda result: self._finish(out, *result)
            )
        )

    def _finish(self, out: Path, model: Path, trained: "TrainingResult") -> None:
        if trained.card.task != "detector":
            self.status.say(_("The new model is in {folder}.").format(folder=model))
            return
        self._use(model)
        following = next(path for number in count(2) if not (path := out.with_name(f"{out.name}-{number}")).exists())
        self.parameters.set(_NEXT_RUN, {"out": str(following), "earlier": str(out), "model": str(model)})
        self._cohort.out.currentPath = str(following)
        then = _("Next, press Analyse cohort. It writes to {folder}, and keeps your corrections.").format(
            folder=following.name
        )
        self.status.say("\n".join([training_summary(trained), then]))
