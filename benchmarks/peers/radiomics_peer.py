"""Times a peer on saved lesions. It runs in the peer's own Python: `radiomics_peer.py PEER LESIONS.pickle`.

For each group that a line of its input names, it prints the CPU seconds to go through it and the number of features.
"""

import logging
import os
import pickle
import sys
import time
from pathlib import Path

import numpy as np


def pyradiomics(bin_count, sigmas):
    import SimpleITK as sitk
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.disable(logging.WARNING)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    extractors = {}
    for dimensions, shape in ((2, "shape2D"), (3, "shape")):
        extractors[dimensions] = extractor = RadiomicsFeatureExtractor(binCount=bin_count, additionalInfo=False)
        extractor.enabledFeatures.pop("shape", None)
        extractor.enabledFeatures.pop("shape2D", None)
        extractor.enableFeatureClassByName(shape)
        if sigmas:
            extractor.enableImageTypes(Wavelet={}, LoG={"sigma": sigmas})

    def prepare(pixels, mask, spacing):
        images = [sitk.GetImageFromArray(array) for array in (pixels, mask)]
        for image in images:
            image.SetSpacing(spacing[::-1])
        return lambda: extractors[pixels.ndim].execute(*images)

    return prepare


def pictologics(bin_count, _sigmas):
    os.environ["PICTOLOGICS_DISABLE_WARMUP"] = "1"  # compile only what is timed, in the call before the timing
    from pictologics import Image, RadiomicsPipeline

    pipeline = RadiomicsPipeline()
    wanted = {"families": ["intensity", "morphology", "texture", "histogram"]}
    steps = [
        {"step": "discretise", "params": {"method": "FBN", "n_bins": bin_count}},
        {"step": "extract_features", "params": wanted},
    ]
    pipeline.add_config("timed", steps)

    def prepare(pixels, mask, spacing):
        image, region = (
            Image(np.atleast_3d(array), (*spacing, 1.0)[:3], (0.0, 0.0, 0.0))
            for array in (pixels.astype(np.float64), mask)
        )
        return lambda: pipeline.run(image=image, mask=region, config_names=["timed"])["timed"]

    return prepare


def main(peer, path):
    bin_count, sigmas, groups = pickle.loads(Path(path).read_bytes())
    prepare = {"pyradiomics": pyradiomics, "pictologics": pictologics}[peer](bin_count, sigmas)
    calls = {
        name: [
            prepare(*(np.frombuffer(data, kind).reshape(shape).copy() for data, kind, shape in arrays), spacing)
            for *arrays, spacing in lesions
        ]
        for name, lesions in groups.items()
    }
    for line in sys.stdin:
        start = time.process_time()
        counts = [len(call()) for call in calls[line.strip()]]
        print(time.process_time() - start, counts[0], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
