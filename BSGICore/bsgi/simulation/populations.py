"""Who is scanned: the spread of lesions, background uptake and acquisition habits."""

from dataclasses import dataclass

# Uptake of glandular tissue over that of fat in the image, for each grade of background parenchymal uptake.
GRADES = {
    "photopenic": (0.6, 0.95),
    "minimal": (1.0, 1.2),
    "mild": (1.2, 1.6),
    "moderate": (1.6, 2.2),
    "marked": (2.2, 3.2),
}


@dataclass(frozen=True)
class Population:
    """Pairs are the median and the log standard deviation of a log-normal distribution."""

    diameter_mm: tuple[float, float]
    contrast: tuple[float, float]  # a malignant lesion's mean tumour-to-background ratio, less one
    grades: tuple[float, ...]  # share of each of GRADES
    patchiness: tuple[float, float]  # relative standard deviation of the glandular texture
    count_scale: tuple[float, float]  # on top of the camera's own spread
    artefacts: float  # chance of each kind in a view
    varied: bool = False  # also vary cameras, orientation and how anatomy and lesions are drawn
    lesion_chance: float = 0.45  # for each breast
    unselected: bool = False  # every presentation of disease, hard normals and faulty cameras


POPULATIONS = {
    "thesis": Population((14.6, 0.26), (0.63, 0.36), (0.22, 0.33, 0.30, 0.10, 0.05), (0.2, 0.3), (1, 0), 0.03),
    "wide": Population((14.0, 0.40), (0.66, 0.50), (0.18, 0.32, 0.28, 0.14, 0.08), (0.18, 0.55), (1, 0.6), 0.05, True),
    "clinic": Population(
        (11.5, 0.42), (0.66, 0.50), (0.14, 0.24, 0.26, 0.2, 0.16), (0.18, 0.55), (1, 0.6), 0.05, True, 0.5, True
    ),
    # Kept out of the shipped models' training, to test adaptation.
    "dense": Population((12.5, 0.30), (0.75, 0.35), (0.0, 0.05, 0.25, 0.40, 0.30), (0.25, 0.2), (0.8, 0.2), 0.1),
}
