"""The settings of an analysis, and the file in which a panel saves it for the command."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bsgi.core.files import read_json, write_json
from bsgi.errors import InputError
from bsgi.models.card import model_folder, shipped_names
from bsgi.models.detection import Occlusion
from bsgi.visits.options import Options

if TYPE_CHECKING:
    from bsgi import segmentation

SETTINGS_FORMAT = 1


@dataclass(frozen=True)
class Settings(Options):
    """Everything that decides an analysis. The fields are the options of `bsgi analyze`.

    Attributes:
        model: `default`, `thesis`, `ultrasound`, or the folder that `train` wrote.
        steps: Any of `detect`, `heatmap`, `segment` and `features`. `heatmap` also runs `detect`, and `features` also
            runs `segment`.
        occlusion: A `bsgi.models.Occlusion`, for occlusion maps in place of the model's own kind.
        allow_unsuitable: Score images that the model cannot judge, and flag them.
        method: How gamma lesions are outlined: `default` or `thesis`.
        outline: Any other fields of `OutlineSettings`, such as `{"level": 0.5}`.
        projection: What is outlined when there are two heads: `mean`, `top`, `bottom` or `geometric_mean`.
        preset: A feature preset, or a PyRadiomics parameter file.
        dicom_seg: Write the outlines of gamma views as DICOM SEG too.
        correct_motion: For DCE-MRI: align the phases first.
        phases: For DCE-MRI: the series to use, such as `2,4,7`.
        device: Where a network runs: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        modality: `gamma`, `mri` or `ultrasound`, for files that do not say.
        ignore_masks: Search for lesions even where a cases table gives a mask.
        ftv: For DCE-MRI: thresholds of the functional tumour volume, such as `{"enhancement": 70}`.

    Example:
        >>> Settings(model="thesis", steps=("segment",), outline={"level": 0.4}).save("settings.json")
    """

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
        unused = [
            name for name in ("modality", "ignore_masks", "ftv") if not getattr(self, name)
        ]  # earlier runs had none
        left_out = ("device", *unused)
        return {name: value for name, value in asdict(self).items() if name not in left_out}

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
