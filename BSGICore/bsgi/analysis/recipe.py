"""Settings that have been checked, with the model and the feature settings that they name."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bsgi.analysis.loading import ChosenModel
from bsgi.analysis.settings import Settings
from bsgi.core.files import file_checksum
from bsgi.errors import InputError

if TYPE_CHECKING:
    from bsgi.features import FeatureSettings

NO_MODEL_CAVEAT = "For research use."


@dataclass(frozen=True)
class Recipe:
    """What every study of a run is analysed with. It travels to the workers."""

    out: Path
    settings: Settings
    model: ChosenModel | None  # None if no step needs one

    @classmethod
    def of(cls, out: Path, settings: Settings) -> Self:
        settings = settings.anchored()
        model = ChosenModel.find(settings.model, settings.device) if "detect" in settings.steps else None
        if model and model.card.task not in ("detector", "mri"):
            raise InputError(f"The model {settings.model} scores outlined lesions, not whole images. Use bsgi predict.")
        return cls(out.resolve(), settings, model)

    def check(self, runs_here: bool) -> None:
        """Raise now what would otherwise fail every study."""
        _ = self.settings.outlining, self.features
        if self.model:
            self.model.check(runs_here)

    @property
    def features(self) -> "FeatureSettings | None":
        if "features" not in self.settings.steps:
            return None
        from bsgi.features import preset_settings

        return preset_settings(self.settings.preset)

    @property
    def caveat(self) -> str:
        return self.model.card.caveat if self.model else NO_MODEL_CAVEAT

    def record(self) -> dict[str, Any]:
        """All that decides the results, apart from the inputs."""
        preset = Path(self.settings.preset)
        return {
            "analysis": self.settings.to_record(),
            "model_checksum": self.model and self.model.card.checksum,
            "preset_checksum": file_checksum(preset) if preset.is_file() else None,
        }
