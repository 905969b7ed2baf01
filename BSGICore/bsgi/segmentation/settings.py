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
    """How gamma lesions are found and outlined.

    Attributes:
        method: `default` or `thesis`.
        level: Where the contour lies. For `default` it is a share of the way from local background to peak, usually
            0.4. For `thesis` it is a multiple of the crop's mean, usually 1.2.
        min_score: For `default`: the least significance of a lesion, weighted by its sphericity.
        min_mark: For `default` with a detector's lesion map: the least peak of a lesion in that map.
        sigma_pixels: For `thesis`: the width of the Gaussian blur.
        threshold: For `thesis`: the share of the breast's maximum that makes a candidate.
        sphericity_margin: For `thesis`: among candidates this near the best sphericity, the most central wins.
        crop_pixels: For `thesis`: the side of the square round the candidate.
    """

    method: str = "default"
    level: float | None = None
    min_score: float = 7.2
    min_mark: float = 0.15
    sigma_pixels: float = 3.0
    threshold: float = 0.9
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
