"""Choosing a model, and showing its card."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
from slicer.i18n import tr as _

from bsgi.errors import BSGIError, InputError
from bsgi.models import ModelCard, read_card, shipped_names
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.table import ResultTable
from bsgi_slicer.panels.widgets import Note, ask_for_folder, choice, row, signals_blocked, tooltip

if TYPE_CHECKING:
    from bsgi.learning import TrainingResult


class ModelChooser(Section):
    """Adds to `section` a list of the models for `tasks`, what the chosen one means, and its card, folded.

    The choice is the setting `key`: a shipped name or a folder. Without a choice it is the first shipped model, if any.
    """

    def __init__(self, section: Section, tasks: Sequence[str], key: str = "Model") -> None:
        self._tasks, self._key = tasks, key
        self._shown: str | None = None
        self.checksum = ""  # of the model that is described
        self._shipped = [name for name in shipped_names() if _shipped_task(name) in tasks]
        self.list = choice({name: name for name in self._shipped})
        self.list.connect("currentIndexChanged(int)", lambda: self.parameters.set(key, self.list.currentData))
        self.browse_button = section.button(_("Other…"), _("Choose the folder of a trained model."), self._browse)
        tip = _("A model that comes with BSGI, or one that you trained.")
        section.add(_("Model:"), row(self.list, self.browse_button), tip)
        self.summary = section.add("", Note(), _("What this model's score means."))
        super().__init__(section.panel, _("Model card"), collapsed=True, inside=section)
        self.details = ResultTable()
        self.add("", self.details.widget, _("What the model was trained on, and how well it did."))

    @property
    def model(self) -> str:
        return self.parameters.get(self._key) or next(iter(self._shipped), "")

    def card(self) -> ModelCard:
        """The chosen model's card, or an error that says why it cannot be used."""
        return self._card_of(self.model)

    def choose(self, model: str | Path) -> None:
        self._card_of(str(model))
        self._shown = None  # the folder may hold a newer model
        self.parameters.set(self._key, str(model))
        self.panel.refresh()

    def refresh(self) -> None:
        if (model := self.model) == self._shown:
            return
        self._shown = model
        with signals_blocked(self.list):
            if model and self.list.findData(model) < 0:
                self.list.addItem(f"{Path(model).name} ({Path(model).parent.name})", model)
                self.list.setItemData(self.list.count - 1, tooltip(model), qt.Qt.ToolTipRole)
            self.list.setCurrentIndex(self.list.findData(model))
        try:
            card = self.card()
        except (BSGIError, OSError) as error:
            self.checksum, summary, rows = "", str(error), []
        else:
            self.checksum = card.checksum
            summary, rows = f"{card.score_meaning.rstrip('.')}. {card.caveat}", card_rows(card)
        self.details.show([_("Item"), _("Value")], rows)
        self.summary.say(summary)
        self.is_empty = not rows

    def _card_of(self, model: str) -> ModelCard:
        if not model:
            raise InputError(_("Choose a model, or train one."))
        card = read_card(model)
        if card.task not in self._tasks:
            message = _("{model} is a {task} model; a {wanted} model is needed here.")
            raise InputError(message.format(model=model, task=card.task, wanted=" or ".join(self._tasks)))
        return card

    def _browse(self) -> None:
        if folder := ask_for_folder(_("Choose a model's folder")):
            self.choose(folder)


def training_summary(trained: "TrainingResult") -> str:
    """What a panel says once it has trained a detector and chosen it."""
    figures, lines = trained.card.performance, [_("Training is done, and the new model is now chosen above.")]
    if figures.get("auroc") is not None and None not in (interval := figures.get("auroc_ci95") or [None]):
        message = _("AUROC {auroc:.2f} (95% CI {low:.2f} to {high:.2f}) on patients that it had not seen.")
        lines.append(message.format(auroc=figures["auroc"], low=interval[0], high=interval[1]))
    if figures.get("better_than_chance") is False:
        lines.append(_("⚠ That is no better than chance. Train on more patients, or choose the earlier model again."))
    if trained.left_out:
        lines += [_("⚠ Rows not used: {count}.").format(count=len(trained.left_out)), *trained.left_out[:3]]
    return "\n".join(lines)


@cache
def _shipped_task(name: str) -> str:
    return read_card(name).task


def card_rows(card: ModelCard) -> list[tuple[str, str]]:
    parts = {name: getattr(card, name) for name in ("name", "recipe", "performance", "training", "input", "thresholds")}
    return [*_flatten(parts, ""), ("checksum", card.checksum)]


def _flatten(fields: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        label = f"{prefix}{name.replace('_', ' ')}"
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{label}: ")
        elif value is not None:
            items = value if isinstance(value, list) else [value]
            yield label, ", ".join(f"{item:.3g}" if isinstance(item, float) else str(item) for item in items)
