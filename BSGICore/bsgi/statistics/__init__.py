"""Validation statistics. Wherever `patients` is given, intervals and tests allow for a patient's rows being alike."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.statistics.agreement import category_kappas, cohen_kappa, fleiss_kappa, rating_counts
    from bsgi.statistics.birads import bands_against_birads, downgrades
    from bsgi.statistics.bootstrap import bootstrap_auroc
    from bsgi.statistics.comparisons import compare_features, holm
    from bsgi.statistics.curves import curve_points, partial_auc
    from bsgi.statistics.decisions import decision_curve
    from bsgi.statistics.delong import Auroc, auroc, compare_aurocs, compare_unpaired_aurocs
    from bsgi.statistics.intraclass import icc, icc_table
    from bsgi.statistics.paired import dice, dice_summary, paired_times
    from bsgi.statistics.probabilities import calibration, fitted_risks
    from bsgi.statistics.proportions import exact_interval, operating_point
    from bsgi.statistics.readers import hybrids, model_against_readers, obuchowski_rockette, reader_average
    from bsgi.statistics.sample import pool
    from bsgi.statistics.subgroups import subgroup_aurocs
    from bsgi.statistics.validation import Validation, validate

__getattr__ = lazy_names(__name__, __file__)
