"""Validation statistics. Wherever `patients` is given, intervals and tests allow for a patient's rows being alike."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that an AUROC needs nothing but NumPy.
_MODULES = {
    "agreement": ("category_kappas", "cohen_kappa", "fleiss_kappa", "rating_counts"),
    "birads": ("bands_against_birads", "downgrades"),
    "bootstrap": ("bootstrap_auroc",),
    "comparisons": ("compare_features", "holm"),
    "curves": ("curve_points", "partial_auc"),
    "decisions": ("decision_curve",),
    "delong": ("Auroc", "auroc", "compare_aurocs", "compare_unpaired_aurocs"),
    "evaluation.run": ("evaluate",),
    "intraclass": ("icc", "icc_table"),
    "paired": ("dice", "dice_summary", "paired_times"),
    "probabilities": ("calibration", "fitted_risks"),
    "proportions": ("exact_interval", "operating_point"),
    "readers": ("hybrids", "model_against_readers", "obuchowski_rockette", "reader_average"),
    "subgroups": ("pool", "subgroup_aurocs"),
    "validation": ("Validation", "validate"),
}
_PUBLIC = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'bsgi.statistics' has no attribute {name!r}")
    return getattr(import_module(f"bsgi.statistics.{_PUBLIC[name]}"), name)
