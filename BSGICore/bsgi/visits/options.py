"""Everything that decides an analysis."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bsgi.errors import InputError
from bsgi.models.detection import Occlusion
from bsgi.reading.modality import modality_code

STEPS = ("detect", "heatmap", "segment", "features")
PROJECTIONS = ("mean", "top", "bottom", "geometric_mean")
_NEEDS = {"heatmap": "detect", "features": "segment"}


@dataclass(frozen=True)
class Options:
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
    modality: str = ""  # gamma, mri or ultrasound, for files that do not say
    ignore_masks: bool = False  # of a cases table, so that lesions are searched for
    ftv: Mapping[str, float] = field(default_factory=dict)  # the thresholds of an MRI lesion's functional volume

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", _ordered(self.steps))
        object.__setattr__(self, "model", str(self.model))
        object.__setattr__(self, "preset", str(self.preset))
        switches = ("allow_unsuitable", "dicom_seg", "correct_motion", "ignore_masks")
        for name in (*switches, "method", "phases", "device", "modality"):
            kind = type(getattr(Options, name))
            if not isinstance(getattr(self, name), kind):
                raise InputError(f"The setting {name} is {getattr(self, name)!r}; it must be of type {kind.__name__}.")
        modality_code(self.modality)
        if self.projection not in PROJECTIONS:
            raise InputError(f"There is no projection {self.projection!r}. Choose from {', '.join(PROJECTIONS)}.")


def _ordered(steps: str | Iterable[str]) -> tuple[str, ...]:
    names = {name.strip().lower() for name in (steps.split(",") if isinstance(steps, str) else steps)} - {""}
    if not names or not names <= set(STEPS):
        raise InputError(f"The steps are {', '.join(sorted(names)) or 'none'}. Choose from {', '.join(STEPS)}.")
    names |= {_NEEDS.get(name, name) for name in names}
    return tuple(step for step in STEPS if step in names)
