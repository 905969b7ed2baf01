"""Every feature, what it is called under each convention, and what a name means.

The tables give our key, the IBSI code and PyRadiomics' name. A dash means that there is none.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple


class FeatureDefinition(NamedTuple):
    key: str
    code: str
    pyradiomics: str


def _entries(table: str) -> tuple[FeatureDefinition, ...]:
    return tuple(FeatureDefinition(*(word.strip("-") for word in line.split())) for line in table.strip().splitlines())


# A shape's key ends in its unit where it has one; `mm` becomes `px` in the names of an uncalibrated image.
SHAPE_3D = _entries("""
    volume_mm3                  RNU0  MeshVolume
    voxel_volume_mm3            YEKZ  VoxelVolume
    surface_mm2                 C0JK  SurfaceArea
    surface_to_volume_per_mm    2PR5  SurfaceVolumeRatio
    compactness_1               SKGS  -
    compactness_2               BQWJ  -
    spherical_disproportion     KRCK  -
    sphericity                  QCFX  Sphericity
    asphericity                 25C7  -
    centre_of_mass_shift_mm     KLMA  -
    diameter_mm                 L0JK  Maximum3DDiameter
    major_axis_mm               TDIC  MajorAxisLength
    minor_axis_mm               P9VJ  MinorAxisLength
    least_axis_mm               7J51  LeastAxisLength
    elongation                  Q3CK  Elongation
    flatness                    N17B  Flatness
    volume_density_box          PBX1  -
    surface_density_box         R59B  -
    volume_density_ellipsoid    6BDE  -
    surface_density_ellipsoid   RDD2  -
    volume_density_hull         R3ER  -
    surface_density_hull        7T7F  -
    integrated_intensity_mm3    99N0  -
    slice_diameter_mm           -     Maximum2DDiameterSlice
    column_diameter_mm          -     Maximum2DDiameterColumn
    row_diameter_mm             -     Maximum2DDiameterRow
""")
# The IBSI defines shape in 3D only. Each of these has the code of the feature that it is the 2D form of.
SHAPE_2D = _entries("""
    area_mm2                    RNU0  MeshSurface
    pixel_area_mm2              YEKZ  PixelSurface
    perimeter_mm                C0JK  Perimeter
    perimeter_to_area_per_mm    2PR5  PerimeterSurfaceRatio
    compactness_2               BQWJ  -
    spherical_disproportion     KRCK  -
    sphericity                  QCFX  Sphericity
    asphericity                 25C7  -
    centre_of_mass_shift_mm     KLMA  -
    diameter_mm                 L0JK  MaximumDiameter
    major_axis_mm               TDIC  MajorAxisLength
    minor_axis_mm               P9VJ  MinorAxisLength
    elongation                  Q3CK  Elongation
    area_density_box            PBX1  -
    perimeter_density_box       R59B  -
    area_density_ellipse        6BDE  -
    perimeter_density_ellipse   RDD2  -
    area_density_hull           R3ER  -
    perimeter_density_hull      7T7F  -
    integrated_intensity_mm2    99N0  -
""")
SPATIAL = _entries("""
    morans_i                    N365  -
    gearys_c                    NPT7  -
""")
STAT = _entries("""
    mean                        Q4LE  Mean
    variance                    ECT3  Variance
    skewness                    KE2A  Skewness
    kurtosis                    IPH6  Kurtosis
    median                      Y12H  Median
    minimum                     1GSF  Minimum
    percentile_10               QG58  10Percentile
    percentile_90               8DWT  90Percentile
    maximum                     84IY  Maximum
    interquartile_range         SALO  InterquartileRange
    range                       2OJQ  Range
    mean_absolute_deviation     4FUA  MeanAbsoluteDeviation
    robust_absolute_deviation   1128  RobustMeanAbsoluteDeviation
    median_absolute_deviation   N72L  -
    cov                         7TET  -
    quartile_dispersion         9S40  -
    energy                      N8CA  Energy
    root_mean_square            5ZWQ  RootMeanSquared
    total_energy                -     TotalEnergy
""")
HIST = _entries("""
    mean                        X6K6  -
    variance                    CH89  -
    skewness                    88K1  -
    kurtosis                    C3I7  -
    median                      WIFQ  -
    minimum                     1PR8  -
    percentile_10               GPMT  -
    percentile_90               OZ0C  -
    maximum                     3NCY  -
    mode                        AMMC  -
    interquartile_range         WR0O  -
    range                       5Z3W  -
    mean_absolute_deviation     D2ZX  -
    robust_absolute_deviation   WRZB  -
    median_absolute_deviation   4RNL  -
    cov                         CWYJ  -
    quartile_dispersion         SLWD  -
    entropy                     TLU2  Entropy
    uniformity                  BJ5W  Uniformity
    maximum_gradient            12CE  -
    maximum_gradient_level      8E6O  -
    minimum_gradient            VQB3  -
    minimum_gradient_level      RHQZ  -
""")
GLCM = _entries("""
    joint_maximum                         GYBY  MaximumProbability
    joint_average                         60VM  JointAverage
    joint_variance                        UR99  SumSquares
    joint_entropy                         TU9B  JointEntropy
    difference_average                    TF7R  DifferenceAverage
    difference_variance                   D3YU  DifferenceVariance
    difference_entropy                    NTRS  DifferenceEntropy
    sum_average                           ZGXS  SumAverage
    sum_variance                          OEEB  -
    sum_entropy                           P6QZ  SumEntropy
    angular_second_moment                 8ZQL  JointEnergy
    contrast                              ACUI  Contrast
    dissimilarity                         8S9J  -
    inverse_difference                    IB1Z  Id
    inverse_difference_normalised         NDRX  Idn
    inverse_difference_moment             WF0Z  Idm
    inverse_difference_moment_normalised  1QCO  Idmn
    inverse_variance                      E8JP  InverseVariance
    correlation                           NI2N  Correlation
    autocorrelation                       QWB0  Autocorrelation
    cluster_tendency                      DG8W  ClusterTendency
    cluster_shade                         7NFM  ClusterShade
    cluster_prominence                    AE86  ClusterProminence
    information_correlation_1             R8DG  Imc1
    information_correlation_2             JN9H  Imc2
    maximal_correlation                   -     MCC
""")
# The next four share their definitions, and list them in the order that `texture.emphasis` computes them in.
GLRLM = _entries("""
    short_run_emphasis                    22OV  ShortRunEmphasis
    long_run_emphasis                     W4KF  LongRunEmphasis
    low_grey_emphasis                     V3SW  LowGrayLevelRunEmphasis
    high_grey_emphasis                    G3QZ  HighGrayLevelRunEmphasis
    short_run_low_grey_emphasis           HTZT  ShortRunLowGrayLevelEmphasis
    short_run_high_grey_emphasis          GD3A  ShortRunHighGrayLevelEmphasis
    long_run_low_grey_emphasis            IVPO  LongRunLowGrayLevelEmphasis
    long_run_high_grey_emphasis           3KUM  LongRunHighGrayLevelEmphasis
    grey_non_uniformity                   R5YN  GrayLevelNonUniformity
    grey_non_uniformity_normalised        OVBL  GrayLevelNonUniformityNormalized
    length_non_uniformity                 W92Y  RunLengthNonUniformity
    length_non_uniformity_normalised      IC23  RunLengthNonUniformityNormalized
    run_percentage                        9ZK5  RunPercentage
    grey_variance                         8CE5  GrayLevelVariance
    length_variance                       SXLW  RunVariance
    entropy                               HJ9O  RunEntropy
""")
GLSZM = _entries("""
    small_zone_emphasis                   5QRC  SmallAreaEmphasis
    large_zone_emphasis                   48P8  LargeAreaEmphasis
    low_grey_emphasis                     XMSY  LowGrayLevelZoneEmphasis
    high_grey_emphasis                    5GN9  HighGrayLevelZoneEmphasis
    small_zone_low_grey_emphasis          5RAI  SmallAreaLowGrayLevelEmphasis
    small_zone_high_grey_emphasis         HW1V  SmallAreaHighGrayLevelEmphasis
    large_zone_low_grey_emphasis          YH51  LargeAreaLowGrayLevelEmphasis
    large_zone_high_grey_emphasis         J17V  LargeAreaHighGrayLevelEmphasis
    grey_non_uniformity                   JNSA  GrayLevelNonUniformity
    grey_non_uniformity_normalised        Y1RO  GrayLevelNonUniformityNormalized
    size_non_uniformity                   4JP3  SizeZoneNonUniformity
    size_non_uniformity_normalised        VB3A  SizeZoneNonUniformityNormalized
    zone_percentage                       P30P  ZonePercentage
    grey_variance                         BYLV  GrayLevelVariance
    size_variance                         3NSA  ZoneVariance
    entropy                               GU8N  ZoneEntropy
""")
GLDZM = _entries("""
    small_distance_emphasis               0GBI  -
    large_distance_emphasis               MB4I  -
    low_grey_emphasis                     S1RA  -
    high_grey_emphasis                    K26C  -
    small_distance_low_grey_emphasis      RUVG  -
    small_distance_high_grey_emphasis     DKNJ  -
    large_distance_low_grey_emphasis      A7WM  -
    large_distance_high_grey_emphasis     KLTH  -
    grey_non_uniformity                   VFT7  -
    grey_non_uniformity_normalised        7HP3  -
    distance_non_uniformity               V294  -
    distance_non_uniformity_normalised    IATH  -
    zone_percentage                       VIWW  -
    grey_variance                         QK93  -
    distance_variance                     7WT1  -
    entropy                               GBDU  -
""")
NGLDM = _entries("""
    low_dependence_emphasis               SODN  SmallDependenceEmphasis
    high_dependence_emphasis              IMOQ  LargeDependenceEmphasis
    low_grey_emphasis                     TL9H  LowGrayLevelEmphasis
    high_grey_emphasis                    OAE7  HighGrayLevelEmphasis
    low_dependence_low_grey_emphasis      EQ3F  SmallDependenceLowGrayLevelEmphasis
    low_dependence_high_grey_emphasis     JA6D  SmallDependenceHighGrayLevelEmphasis
    high_dependence_low_grey_emphasis     NBZI  LargeDependenceLowGrayLevelEmphasis
    high_dependence_high_grey_emphasis    9QMG  LargeDependenceHighGrayLevelEmphasis
    grey_non_uniformity                   FP8K  GrayLevelNonUniformity
    grey_non_uniformity_normalised        5SPA  -
    count_non_uniformity                  Z87G  DependenceNonUniformity
    count_non_uniformity_normalised       OKJI  DependenceNonUniformityNormalized
    count_percentage                      6XV8  -
    grey_variance                         1PFV  GrayLevelVariance
    count_variance                        DNX2  DependenceVariance
    entropy                               FCBV  DependenceEntropy
    energy                                CAS9  -
""")
NGTDM = _entries("""
    coarseness                  QCDE  Coarseness
    contrast                    65HE  Contrast
    busyness                    NQ30  Busyness
    complexity                  HDEZ  Complexity
    strength                    1X9X  Strength
""")
TBR = _entries("""
    mean                        -     -
    max                         -     -
    high                        -     -
    three_region                -     -
""")

ORIGINAL = "original"


class FeatureFamily(NamedTuple):
    title: str
    pyradiomics: str  # its feature class there
    entries: tuple[FeatureDefinition, ...]


FAMILIES = {
    "shape": FeatureFamily("Shape", "shape", SHAPE_3D),
    "spatial": FeatureFamily("Spatial autocorrelation", "", SPATIAL),
    "stat": FeatureFamily("First order", "firstorder", STAT),
    "hist": FeatureFamily("Intensity histogram", "firstorder", HIST),
    "glcm": FeatureFamily("Co-occurrence (GLCM)", "glcm", GLCM),
    "glrlm": FeatureFamily("Run length (GLRLM)", "glrlm", GLRLM),
    "glszm": FeatureFamily("Size zone (GLSZM)", "glszm", GLSZM),
    "gldzm": FeatureFamily("Distance zone (GLDZM)", "", GLDZM),
    "ngldm": FeatureFamily("Dependence (NGLDM, GLDM)", "gldm", NGLDM),
    "ngtdm": FeatureFamily("Tone difference (NGTDM)", "ngtdm", NGTDM),
    "tbr": FeatureFamily("Tumour-to-background ratio", "", TBR),
}
PLANAR_SHAPE = FeatureFamily("Shape", "shape2D", SHAPE_2D)
ALL_FAMILIES = (*FAMILIES.items(), ("shape", PLANAR_SHAPE))
STANDARD_FAMILIES = ("shape", "stat", "hist", "glcm", "glrlm", "glszm", "gldzm", "ngldm", "ngtdm")
PYRADIOMICS_FAMILIES = tuple(name for name, family in FAMILIES.items() if family.pyradiomics)

_UNIT = re.compile(r"_(mm|px)[23]?$")
_IMAGE = re.compile(  # with those that only PyRadiomics makes
    r"(original|log-sigma-[\de-]+-mm-3D|wavelet\d?-[LH]+"
    r"|square|squareroot|logarithm|exponential|gradient|lbp-[\w-]+?)_"
)
EXAM_PARTS = ("pre_", "late_", "subtraction_", "rim_")  # of a DCE exam; its early phase has no prefix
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
    if column.startswith(EXAM_PARTS):
        part, _, rest = column.partition("_")
        image, name = split_image(rest)
        return part if image == ORIGINAL else f"{part}, {image}", name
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
