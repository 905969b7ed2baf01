"""Detection, outlining, radiomics and validation statistics for breast imaging. For research use."""

from typing import TYPE_CHECKING

from bsgi.analysis import catalogue  # noqa: F401 - it fills the lists of modalities and recipes
from bsgi.core.gdcm_import import import_gdcm_safely
from bsgi.core.lazy import lazy_names
from bsgi.core.version import VERSION

if TYPE_CHECKING:
    from bsgi.analysis.evaluation.run import evaluate
    from bsgi.analysis.outside import validate
    from bsgi.analysis.prediction import predict
    from bsgi.analysis.run import analyze
    from bsgi.analysis.simulation import simulate
    from bsgi.analysis.training import train
    from bsgi.detection.occlusion import occlusion_map
    from bsgi.errors import BSGIError
    from bsgi.features import extract_features
    from bsgi.models import load_model
    from bsgi.reading import read_view
    from bsgi.reading.inspection import inspect_inputs as inspect
    from bsgi.segmentation import segment

__all__ = [
    "BSGIError",
    "analyze",
    "evaluate",
    "extract_features",
    "inspect",
    "load_model",
    "occlusion_map",
    "predict",
    "read_view",
    "segment",
    "simulate",
    "train",
    "validate",
]
__version__ = VERSION
__getattr__ = lazy_names(__name__, __file__)
import_gdcm_safely()
