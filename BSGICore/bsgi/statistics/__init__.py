"""Validation statistics. Wherever `patients` is given, intervals and tests allow for a patient's rows being alike."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that an AUROC needs nothing but NumPy.
_MODULES = {
    "delong": ("Auroc", "auroc", "compare_aurocs", "compare_unpaired_aurocs"),
    "intraclass": ("icc", "icc_table"),
    "proportions": ("exact_interval", "operating_point"),
    "probabilities": ("calibration",),
    "comparisons": ("compare_features", "holm"),
    "validation": ("Validation", "validate"),
}
_PUBLIC = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'bsgi.statistics' has no attribute {name!r}")
    return getattr(import_module(f"bsgi.statistics.{_PUBLIC[name]}"), name)
