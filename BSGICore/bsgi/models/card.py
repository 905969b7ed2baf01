"""A model on disk: `model.json`, which describes it, and `weights.safetensors`, which holds its arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bsgi.core.files import file_checksum, read_json, value_checksum, whole_file, write_json
from bsgi.errors import InputError

if TYPE_CHECKING:
    import numpy as np

MODEL_FORMAT = 2
CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
SHIPPED = Path(__file__).parent / "shipped"
SIMULATED_CAVEAT = "Trained on simulated images: the score is not a probability of cancer."


@dataclass(frozen=True)
class ModelCard:
    """What a model is for, what it learnt from and how well it did."""

    name: str
    task: str  # detector, classifier, ultrasound or mri
    recipe: str
    score_meaning: str
    input: dict[str, Any]  # modality, pixel size, count range, feature settings
    thresholds: dict[str, Any]
    training: dict[str, Any]  # data, credit, settings, seed and versions; never a patient's ID or a path
    simulated: bool  # every training image was simulated
    performance: dict[str, Any]
    parameters: dict[str, Any] = field(default_factory=dict)  # what, besides the arrays, rebuilds the model
    warnings: list[str] = field(default_factory=list)
    format_version: int = MODEL_FORMAT
    weights_checksum: str = ""
    checksum: str = ""  # of all the above, so it covers the weights too

    @property
    def caveat(self) -> str:
        """What must be said, once, wherever a score is shown."""
        return " ".join([*([SIMULATED_CAVEAT] if self.simulated else []), *self.warnings, "For research use."])


def chance_warning(target: str) -> str:
    return f"{target} is predicted no better than chance"


def class_target(column: str, name: str) -> str:
    """One of several classes, as a target against the rest."""
    return f"{column}={name}"


def outcomes_of(targets: Sequence[str], classes: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Each column of labels, with the targets that it gives: itself, or one for each of its classes."""
    columns = {class_target(column, name): column for column, names in classes.items() for name in names}
    found: dict[str, list[str]] = {}
    for target in targets:
        found.setdefault(columns.get(target, target), []).append(target)
    return found


def shipped_names() -> list[str]:
    return sorted(card.parent.name for card in SHIPPED.glob(f"*/{CARD_FILE}"))


def model_folder(model: str | Path) -> Path:
    """The folder of a shipped model's name, of a path, or of the path of a `model.json`."""
    if model in shipped_names():
        return SHIPPED / model
    folder = Path(model).parent if Path(model).name == CARD_FILE else Path(model)
    if not (folder / CARD_FILE).is_file():
        raise InputError(
            f"{model} is neither a shipped model ({', '.join(shipped_names())}) nor a folder with {CARD_FILE}."
        )
    return folder


def read_card(model: str | Path) -> ModelCard:
    """A model's card, checked against its checksum. Needs nothing beyond the standard library."""
    path = model_folder(model) / CARD_FILE
    try:
        fields = read_json(path)
        if fields["format_version"] > MODEL_FORMAT:
            raise InputError(f"{path} has model format {fields['format_version']}. Update BSGI to use it.")
        card = ModelCard(**fields)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or is not a BSGI model card: {error}") from error
    if card.checksum != value_checksum(fields | {"checksum": ""}):
        raise InputError(f"{path} does not match its checksum: it was changed or damaged. Copy the model again.")
    return card


def read_arrays(model: str | Path, card: ModelCard) -> "dict[str, np.ndarray]":
    from safetensors.numpy import load_file

    path = model_folder(model) / WEIGHTS_FILE
    if not path.is_file() or file_checksum(path) != card.weights_checksum:
        raise InputError(f"{path} is missing or does not match its checksum. Copy the model again.")
    return load_file(path)


def save_model(folder: Path, card: ModelCard, arrays: "Mapping[str, np.ndarray]") -> ModelCard:
    """Write a model and return its card with the checksums. The card goes last: it is what makes a folder a model."""
    import numpy as np
    from safetensors.numpy import save

    with whole_file(folder / WEIGHTS_FILE) as scratch:
        scratch.write_bytes(save({name: np.asarray(array, order="C") for name, array in arrays.items()}))
    fields = asdict(replace(card, weights_checksum=file_checksum(folder / WEIGHTS_FILE), checksum=""))
    write_json(folder / CARD_FILE, fields | {"checksum": value_checksum(fields)})
    return read_card(folder)
