"""Asks PyRadiomics itself about the settings that its baselines leave out, and saves its answers for the tests.

Run it with PyRadiomics' Python: `$BSGI_PYRADIOMICS_PYTHON benchmarks/accuracy/pyradiomics_answers.py`.
"""

import json
import logging
import sys
import tempfile
from pathlib import Path

import SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor

TESTING = Path(__file__).parents[2] / "Testing"
sys.path.append(str(TESTING))
from builders.textured_lesions import textured_lesion  # noqa: E402

FLAT = {"shape": [41, 30], "spacing": [0.5, 0.8]}
SOLID = {"shape": [13, 22, 25], "spacing": [2.1, 0.9, 0.7]}
TEXTURES = dict.fromkeys(("firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm"))
FEW = {"firstorder": ["Mean", "Skewness", "Entropy"], "glcm": ["Contrast"], "glszm": ["ZonePercentage"]}
RESAMPLED = {"resampledPixelSpacing": [1.2, 1.0, 1.5]}
SCENARIOS = {
    "ragged 2D": (FLAT | {"holes": 0.45}, {"binWidth": 40}, {"Original": {}}, TEXTURES | {"shape2D": None}),
    "scattered 2D": ({**FLAT, "shape": [9, 8], "holes": 0.7, "seed": 3}, {"binCount": 3}, {"Original": {}}, TEXTURES),
    "one slice of a volume": ({**SOLID, "shape": [2, 15, 17]}, {"binCount": 10}, {"Original": {}}, TEXTURES),
    "far neighbours": (SOLID | {"holes": 0.3}, {"distances": [1, 3], "gldm_a": 2}, {"Original": {}}, TEXTURES),
    "coronal slices": (SOLID, {"force2D": True, "force2Ddimension": 1, "binCount": 7}, {"Original": {}}, TEXTURES),
    "single precision": (FLAT | {"kind": "float32"}, {"binCount": 50, "voxelArrayShift": 9}, {"Original": {}}, FEW),
    "linear": (SOLID, RESAMPLED | {"interpolator": "sitkLinear"}, {"Original": {}}, FEW | {"shape": None}),
    "nearest": (
        FLAT,
        {"resampledPixelSpacing": [0.7, 0], "interpolator": "sitkNearestNeighbor"},
        {"Original": {}},
        FEW,
    ),
    "clipped": (FLAT, {"normalize": True, "normalizeScale": 100, "removeOutliers": 1.5}, {"Original": {}}, FEW),
    "relative range": (
        FLAT,
        {"resegmentRange": [0.55, 0.9], "resegmentMode": "relative", "resegmentShape": True},
        {"Original": {}},
        FEW | {"shape2D": None},
    ),
    "filters 2D": (FLAT, {"binWidth": 5}, {"LoG": {"sigma": [0.6, 2.0]}, "Wavelet": {"level": 2}}, FEW),
    "filters far from the edge": ({**FLAT, "shape": [151, 160]}, {}, {"LoG": {"sigma": [0.5]}, "Wavelet": {}}, FEW),
    "filters 3D": (SOLID, RESAMPLED, {"LoG": {"sigma": [1.5]}, "Wavelet": {"wavelet": "db2"}}, FEW),
    "filters in slices": (SOLID, {"force2D": True, "preCrop": True, "padDistance": 2}, {"Wavelet": {}}, FEW),
}


def answer(lesion, setting, image_types, classes):
    parameters = {"setting": setting | {"additionalInfo": False}, "imageType": image_types, "featureClass": classes}
    with tempfile.TemporaryDirectory() as folder:  # through a file, so that PyRadiomics validates it
        path = Path(folder, "parameters.json")
        path.write_text(json.dumps(parameters))
        extractor = RadiomicsFeatureExtractor(str(path))
    pixels, mask = textured_lesion(**{key: value for key, value in lesion.items() if key != "spacing"})
    images = [sitk.GetImageFromArray(array) for array in (pixels, mask.astype("uint8"))]
    for image in images:
        image.SetSpacing(lesion["spacing"][::-1])
    features = {name: float(f"{float(value):.10g}") for name, value in extractor.execute(*images).items()}
    return {"lesion": lesion, "parameters": parameters, "features": features}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    lines = [f"{json.dumps(name)}: {json.dumps(answer(*scenario))}" for name, scenario in SCENARIOS.items()]
    (TESTING / "features" / "pyradiomics_answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
