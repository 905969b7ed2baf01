"""The two designs of the network, the settings of its training, and the random search. Imports no torch."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bsgi.errors import InputError
from bsgi.learning.settings import RecipeSettings

OUTPUTS = ("left_benign", "left_malignant", "right_benign", "right_malignant")
MALIGNANT = {"L": OUTPUTS.index("left_malignant"), "R": OUTPUTS.index("right_malignant")}
MIRRORED = [2, 3, 0, 1]  # the outputs' places once left and right are swapped
POOLINGS = ("global", "breast")
PRECISIONS = ("auto", "mixed", "full")
_LAYERS = ("widths", "strides", "stem_kernel", "stem_stride", "groups", "heatmap_stage")


@dataclass(frozen=True)
class Design:
    """The network and its input. Triples run to the head, the back and the patient's left."""

    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    widths: tuple[int, ...]
    strides: tuple[int, ...]
    stem_kernel: tuple[int, ...]
    stem_stride: tuple[int, ...]
    groups: int
    pooling: str  # one maximum over the whole volume, or one over each breast's half of it
    subtraction: bool
    without_chest: bool  # the heart and liver are blanked
    heatmap_stage: int  # the heatmap is taken after this many of the four stages

    @property
    def graph(self) -> str:
        """The name of its network in `models/graphs`."""
        for name, search in SEARCHES.items():
            if all(np.array_equal(getattr(self, part), getattr(search.design, part)) for part in _LAYERS):
                return f"{name}-{'breast' if self.pooling == 'breast' else 'global'}"
        raise InputError("The model's network is of a design that this version does not know. Update BSGI to use it.")

    @property
    def heatmap_cell(self) -> np.ndarray:
        """How many voxels apart the heatmap's values lie, along each axis."""
        pooled = 2 if self.heatmap_stage else 1
        return np.multiply(self.stem_stride, pooled * math.prod(self.strides[: self.heatmap_stage]))


@dataclass(frozen=True)
class Jitter:
    """Random affine changes, up to these amounts along and about each axis."""

    scale: float
    rotation_degrees: float
    shift_mm: float


@dataclass(frozen=True)
class Trial:
    """The hyperparameters of one run."""

    jitter: Jitter
    dropout: float
    label_smoothing: float
    stochastic_depth: float
    weight_decay: float
    rate: float
    warmup_epochs: int
    schedule: str  # step or cosine
    step_at: float  # the share of the epochs after which `step` divides the rate by ten


@dataclass(frozen=True)
class Search:
    """A design, and how widely its hyperparameters are searched."""

    design: Design
    rates: tuple[float, float]
    runs: int
    ensemble: int
    epochs: int
    batch: int


_PUBLISHED = Design(
    shape=(160, 448, 448),
    spacing_mm=(1.1, 0.75, 0.75),
    widths=(64, 128, 256, 512),
    strides=(1, 2, 2, 2),
    stem_kernel=(3, 7, 7),
    stem_stride=(1, 2, 2),
    groups=16,
    pooling="global",
    subtraction=False,
    without_chest=False,
    heatmap_stage=2,
)
_REDUCED = Design(
    shape=(36, 48, 80),
    spacing_mm=(4.0, 4.0, 4.0),
    widths=(16, 16, 32, 32),
    strides=(1, 2, 1, 1),
    stem_kernel=(3, 3, 3),
    stem_stride=(2, 2, 2),
    groups=4,
    pooling="breast",
    subtraction=True,
    without_chest=True,
    heatmap_stage=0,
)
SEARCHES = {
    "reduced": Search(_REDUCED, rates=(1e-3, 3e-3), runs=1, ensemble=1, epochs=20, batch=4),
    "witowski": Search(_PUBLISHED, rates=(7e-7, 2e-5), runs=40, ensemble=20, epochs=40, batch=1),
}


@dataclass(frozen=True)
class MRISettings(RecipeSettings):
    """The options of `bsgi train mri`. None takes the recipe's value."""

    recipe: str = "reduced"
    runs: int | None = None
    ensemble: int | None = None
    epochs: int | None = None
    batch: int | None = None
    pooling: str | None = None
    subtraction: bool | None = None
    test_augmentations: int = 10
    precision: str = "auto"  # mixed on a CUDA card, and full elsewhere
    start: str = ""  # a ResNet-18 checkpoint, or `imagenet`
    cache: str = ""  # a folder in which the prepared exams are kept for another training
    device: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, choices in (("recipe", tuple(SEARCHES)), ("pooling", POOLINGS), ("precision", PRECISIONS)):
            self._require_one_of(name, choices)
        self._require_within(dict.fromkeys(("runs", "ensemble", "epochs", "batch", "test_augmentations"), (1, 10_000)))
        if (self.ensemble or 0) > (runs := self.runs or SEARCHES[self.recipe].runs):
            raise InputError(f"An ensemble of {self.ensemble} needs at least as many runs, and there are {runs}.")

    def resolved(self) -> Search:
        """The recipe with these settings laid over it. Given only `runs`, the better half make the ensemble."""
        recipe = SEARCHES[self.recipe]
        changes = {"pooling": self.pooling, "subtraction": self.subtraction}
        design = replace(recipe.design, **{key: value for key, value in changes.items() if value is not None})  # type: ignore[arg-type]
        runs = self.runs or recipe.runs
        ensemble = self.ensemble or min(math.ceil(runs / 2), SEARCHES["witowski"].ensemble)
        return Search(design, recipe.rates, runs, ensemble, self.epochs or recipe.epochs, self.batch or recipe.batch)


def draw_trial(recipe: Search, seed: int, run: int) -> Trial:
    """One point of the paper's search space. Rates and weight decay are uniform in their logarithm."""
    rng = np.random.default_rng([seed, run])
    return Trial(
        jitter=Jitter(rng.uniform(0.05, 0.25), rng.uniform(5, 30), rng.uniform(5, 20)),
        dropout=float(rng.choice([0, 0.25])),
        label_smoothing=rng.uniform(0, 0.1),
        stochastic_depth=rng.uniform(0, 0.1),
        weight_decay=float(10 ** rng.uniform(-6, -4)),
        rate=float(10 ** rng.uniform(*np.log10(recipe.rates))),
        warmup_epochs=int(rng.integers(2, 7)),
        schedule=str(rng.choice(["step", "cosine"])),
        step_at=rng.uniform(0.5, 0.85),
    )


def rate_at(trial: Trial, epoch: float, epochs: int) -> float:
    """The learning rate once `epoch` epochs, counted in fractions, are done. A short run shortens the warm-up."""
    warmup = min(trial.warmup_epochs, epochs / 4)
    if epoch < warmup:
        return trial.rate * epoch / warmup
    if trial.schedule == "step":
        return trial.rate * (0.1 if epoch > trial.step_at * epochs else 1)
    return trial.rate * (1 + math.cos(math.pi * (epoch - warmup) / (epochs - warmup))) / 2
