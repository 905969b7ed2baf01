"""Detection, outlining, radiomics and validation statistics for breast imaging. For research use."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Resolved on first use, so that importing the package loads nothing heavy.
_PUBLIC = {
    "BSGIError": "errors",
    "analyze": "analysis",
    "evaluate": "statistics",
    "extract_features": "features",
    "load_model": "models",
    "occlusion_map": "detection.occlusion",
    "read_view": "reading",
    "segment": "segmentation",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'bsgi' has no attribute {name!r}")
    return getattr(import_module(f"bsgi.{_PUBLIC[name]}"), name)
