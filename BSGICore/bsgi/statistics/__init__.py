"""Validation statistics. Wherever `patients` is given, intervals and tests allow for a patient's rows being alike."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.statistics.agreement import category_kappas, cohen_kappa, fleiss_kappa, icc, icc_table, rating_counts
    from bsgi.statistics.birads import bands_against_birads, downgrades
    from bsgi.statistics.bootstrap import bootstrap_auroc
    from bsgi.statistics.comparisons import compare_features, dice, dice_summary, holm, paired_times
    from bsgi.statistics.curves import curve_points, partial_auc
    from bsgi.statistics.delong import Auroc, auroc, compare_aurocs, compare_unpaired_aurocs, subgroup_aurocs
    from bsgi.statistics.probabilities import calibration, decision_curve, fitted_risks
    from bsgi.statistics.proportions import exact_interval, operating_point
    from bsgi.statistics.readers import hybrids, model_against_readers, obuchowski_rockette, reader_average
    from bsgi.statistics.sample import pool
    from bsgi.statistics.validation import Validation, validate

__getattr__ = lazy_names(__name__, __file__)
