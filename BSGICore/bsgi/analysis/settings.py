"""Everything that decides an analysis, and the file in which a panel saves it for the command."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bsgi.core.files import read_json, write_json
from bsgi.detection.results import Occlusion
from bsgi.errors import InputError
from bsgi.models.card import model_folder, shipped_names

if TYPE_CHECKING:
    from bsgi import segmentation

SETTINGS_FORMAT = 1
STEPS = ("detect", "heatmap", "segment", "features")
PROJECTIONS = ("mean", "top", "bottom", "geometric_mean")
_NEEDS = {"heatmap": "detect", "features": "segment"}


@dataclass(frozen=True)
class Settings:
    """A step brings the one that it needs with it. Without `occlusion`, a model draws its own kind of heatmap."""

    model: str = "default"
    steps: tuple[str, ...] = STEPS
    occlusion: Occlusion | None = None
    allow_unsuitable: bool = False
    method: str = "default"
    outline: Mapping[str, float] = field(default_factory=dict)  # the method's constants, such as `level`
    projection: str = "mean"  # that is outlined and measured, where there are two heads
    preset: str = "bsgi"
    dicom_seg: bool = False
    correct_motion: bool = False
    phases: str = ""
    device: str = "auto"

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", _ordered(self.steps))
        object.__setattr__(self, "model", str(self.model))
        object.__setattr__(self, "preset", str(self.preset))
        for name in ("allow_unsuitable", "dicom_seg", "correct_motion", "method", "phases", "device"):
            kind = type(getattr(Settings, name))
            if not isinstance(getattr(self, name), kind):
                raise InputError(f"The setting {name} is {getattr(self, name)!r}; it must be of type {kind.__name__}.")
        if self.projection not in PROJECTIONS:
            raise InputError(f"There is no projection {self.projection!r}. Choose from {', '.join(PROJECTIONS)}.")

    @property
    def outlining(self) -> "segmentation.OutlineSettings":
        from bsgi import segmentation

        try:
            return segmentation.OutlineSettings(self.method, **self.outline)  # type: ignore[arg-type]
        except TypeError as error:
            raise InputError(f"The outlining constants {self.outline} cannot be used: {error}") from error

    @classmethod
    def outlined_as(cls, outlining: "segmentation.OutlineSettings") -> Self:
        constants = {name: value for name, value in asdict(outlining).items() if value is not None}
        return cls(method=constants.pop("method"), outline=constants)

    def changed(self, **changes: Any) -> Self:
        names = [each.name for each in fields(self)]
        if unknown := [name for name in changes if name not in names]:
            raise InputError(f"There is no setting {unknown[0]!r}. The settings are {', '.join(names)}.")
        return replace(self, **changes)

    def anchored(self) -> Self:
        """With full paths, for use from another working folder."""
        own_model = "detect" in self.steps and self.model not in shipped_names()
        model = model_folder(self.model).resolve() if own_model else self.model
        preset = Path(self.preset).resolve() if Path(self.preset).is_file() else self.preset
        return replace(self, model=str(model), preset=str(preset))

    def to_record(self) -> dict[str, Any]:
        """All but the device, which belongs to a machine and not to a result."""
        return {name: value for name, value in asdict(self).items() if name != "device"}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        occlusion = record.get("occlusion")
        return cls().changed(**{**record, "occlusion": None if occlusion is None else Occlusion(**occlusion)})

    def save(self, path: str | Path) -> None:
        write_json(Path(path), {"format_version": SETTINGS_FORMAT, "analysis": self.anchored().to_record()})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read saved settings, or those of an earlier run from its `run.json`."""
        try:
            saved = read_json(Path(path))
            if saved["format_version"] > SETTINGS_FORMAT:
                raise InputError(f"it has format {saved['format_version']}. Update BSGI to use it.")
            return cls.from_record(saved.get("settings", saved)["analysis"])
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged or holds no BSGI analysis settings: {error}") from error


def _ordered(steps: str | Iterable[str]) -> tuple[str, ...]:
    names = {name.strip().lower() for name in (steps.split(",") if isinstance(steps, str) else steps)} - {""}
    if not names or not names <= set(STEPS):
        raise InputError(f"The steps are {', '.join(sorted(names)) or 'none'}. Choose from {', '.join(STEPS)}.")
    names |= {_NEEDS.get(name, name) for name in names}
    return tuple(step for step in STEPS if step in names)
