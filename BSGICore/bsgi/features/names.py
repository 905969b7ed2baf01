"""What features are called under each convention, and what a name means."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from bsgi.features import catalogue
from bsgi.features.catalogue import FeatureDefinition

ORIGINAL = "original"


class FeatureFamily(NamedTuple):
    title: str
    pyradiomics: str  # its feature class there
    entries: tuple[FeatureDefinition, ...]


FAMILIES = {
    "shape": FeatureFamily("Shape", "shape", catalogue.SHAPE_3D),
    "spatial": FeatureFamily("Spatial autocorrelation", "", catalogue.SPATIAL),
    "stat": FeatureFamily("First order", "firstorder", catalogue.STAT),
    "hist": FeatureFamily("Intensity histogram", "firstorder", catalogue.HIST),
    "glcm": FeatureFamily("Co-occurrence (GLCM)", "glcm", catalogue.GLCM),
    "glrlm": FeatureFamily("Run length (GLRLM)", "glrlm", catalogue.GLRLM),
    "glszm": FeatureFamily("Size zone (GLSZM)", "glszm", catalogue.GLSZM),
    "gldzm": FeatureFamily("Distance zone (GLDZM)", "", catalogue.GLDZM),
    "ngldm": FeatureFamily("Dependence (NGLDM, GLDM)", "gldm", catalogue.NGLDM),
    "ngtdm": FeatureFamily("Tone difference (NGTDM)", "ngtdm", catalogue.NGTDM),
    "tbr": FeatureFamily("Tumour-to-background ratio", "", catalogue.TBR),
}
PLANAR_SHAPE = FeatureFamily("Shape", "shape2D", catalogue.SHAPE_2D)
ALL_FAMILIES = (*FAMILIES.items(), ("shape", PLANAR_SHAPE))
STANDARD_FAMILIES = ("shape", "stat", "hist", "glcm", "glrlm", "glszm", "gldzm", "ngldm", "ngtdm")
PYRADIOMICS_FAMILIES = tuple(name for name, family in FAMILIES.items() if family.pyradiomics)

_UNIT = re.compile(r"_(mm|px)[23]?$")
_IMAGE = re.compile(  # with those that only PyRadiomics makes
    r"(original|log-sigma-[\de-]+-mm-3D|wavelet\d?-[LH]+"
    r"|square|squareroot|logarithm|exponential|gradient|lbp-[\w-]+?)_"
)
_SIZES = ("area", "volume", "pixel_area", "voxel_volume")


class Description(NamedTuple):
    family: str
    label: str
    ibsi_code: str  # blank where the IBSI has no such feature


@cache
def feature_names(
    image: str, name: str, *, planar: bool, calibrated: bool, like_pyradiomics: bool, only: tuple[str, ...]
) -> dict[str, str]:
    """The column name of each chosen key of the family `name`, measured on `image`."""
    family = PLANAR_SHAPE if planar and name == "shape" else FAMILIES[name]
    entries = family.entries
    if any(choice.startswith(f"{name}_") for choice in only):
        entries = tuple(entry for entry in entries if f"{name}_{entry.key}" in only)
    if like_pyradiomics and family.pyradiomics:
        return {e.key: f"{image}_{family.pyradiomics}_{e.pyradiomics}" for e in entries if e.pyradiomics}
    prefix = name if image == ORIGINAL and not like_pyradiomics else f"{image}_{name}"
    unit = "_mm" if calibrated else "_px"
    return {e.key: f"{prefix}_{e.key.replace('_mm', unit)}" for e in entries if e.code or not e.pyradiomics}


def selectable(choice: str) -> bool:
    """Whether `choice` is a family and one of its keys, such as `glcm_contrast`."""
    return any(choice == f"{name}_{entry.key}" for name, family in ALL_FAMILIES for entry in family.entries)


@cache
def _known() -> dict[str, tuple[FeatureFamily, FeatureDefinition]]:
    known = {}
    for name, family in ALL_FAMILIES:
        for entry in family.entries:
            known[f"{name}_{entry.key}"] = known[f"{name}_{entry.key.replace('_mm', '_px')}"] = family, entry
            if entry.pyradiomics:
                known[f"{family.pyradiomics}_{entry.pyradiomics}"] = family, entry
    return known


def split_image(column: str) -> tuple[str, str]:
    """The image that a feature is of, and the rest of its name."""
    found = _IMAGE.match(column)
    return (found[1], column[found.end() :]) if found else (ORIGINAL, column)


def is_feature(column: str) -> bool:
    """Whether this is the name of a feature, ours or PyRadiomics'."""
    return split_image(column)[1] in _known()


def describe(column: str) -> Description:
    """The family, a label and the IBSI code of a feature. Any other column is its own label."""
    image, name = split_image(column)
    if name not in _known():
        return Description("", column, "")
    family, entry = _known()[name]
    label = _UNIT.sub("", entry.key).removesuffix("_per").replace("_", " ").capitalize()
    label = "Coefficient of variation" if entry.key == "cov" else label
    return Description(family.title, label if image == ORIGINAL else f"{label} ({image})", entry.code)


def size_feature(columns: Iterable[str]) -> str | None:
    """The column that holds a lesion's area or volume, if there is one."""
    keys = {_UNIT.sub("", _known()[split_image(column)[1]][1].key): column for column in columns if is_feature(column)}
    return next((keys[size] for size in _SIZES if size in keys), None)
