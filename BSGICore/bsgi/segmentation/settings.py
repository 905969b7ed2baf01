"""Every constant of the two methods that a user may set."""

from dataclasses import dataclass

from bsgi.errors import InputError

METHODS = ("default", "thesis")
USUAL_LEVELS = {"default": 0.4, "thesis": 1.2}
LEVEL_RANGES = {"default": (0.05, 0.95), "thesis": (0.5, 5.0)}
RANGES = {
    "min_score": (0, 1000),
    "min_mark": (0, 1),
    "sigma_pixels": (0, 50),
    "threshold": (0.01, 0.99),
    "sphericity_margin": (0, 1),
    "crop_pixels": (3, 4096),
}


@dataclass(frozen=True)
class OutlineSettings:
    """`level` places the contour; None is the method's usual one.

    For `default` it is a share of the way from local background to peak; for `thesis`, a multiple of the crop's mean.
    """

    method: str = "default"
    level: float | None = None
    # default
    min_score: float = 7.2  # a candidate's significance, weighed by its sphericity, for it to be a lesion
    min_mark: float = 0.15  # the same, as a peak of a detector's lesion map
    # thesis
    sigma_pixels: float = 3.0
    threshold: float = 0.9  # of the breast's maximum
    sphericity_margin: float = 0.2
    crop_pixels: int = 56

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"There is no outlining method {self.method!r}. Choose {' or '.join(METHODS)}.")
        for name, (low, high) in {"level": LEVEL_RANGES[self.method], **RANGES}.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"The {self.method} method's {name} is {value}; it must be from {low} to {high}.")

    @property
    def contour_level(self) -> float:
        return USUAL_LEVELS[self.method] if self.level is None else self.level
