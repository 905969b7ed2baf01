"""Validation statistics. Wherever `patients` is given, intervals and tests allow for a patient's rows being alike."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.statistics.agreement import (
        category_kappas as category_kappas,
        cohen_kappa as cohen_kappa,
        fleiss_kappa as fleiss_kappa,
        icc as icc,
        icc_table as icc_table,
        rating_counts as rating_counts,
    )
    from bsgi.statistics.birads import bands_against_birads as bands_against_birads, downgrades as downgrades
    from bsgi.statistics.bootstrap import bootstrap_auroc as bootstrap_auroc
    from bsgi.statistics.comparisons import (
        compare_features as compare_features,
        dice as dice,
        dice_summary as dice_summary,
        holm as holm,
        paired_times as paired_times,
    )
    from bsgi.statistics.curves import curve_points as curve_points, partial_auc as partial_auc
    from bsgi.statistics.delong import (
        Auroc as Auroc,
        auroc as auroc,
        compare_aurocs as compare_aurocs,
        compare_unpaired_aurocs as compare_unpaired_aurocs,
        subgroup_aurocs as subgroup_aurocs,
    )
    from bsgi.statistics.probabilities import (
        calibration as calibration,
        decision_curve as decision_curve,
        fitted_risks as fitted_risks,
    )
    from bsgi.statistics.proportions import exact_interval as exact_interval, operating_point as operating_point
    from bsgi.statistics.readers import (
        hybrids as hybrids,
        model_against_readers as model_against_readers,
        non_inferiority as non_inferiority,
        obuchowski_rockette as obuchowski_rockette,
        paired_readings as paired_readings,
        reader_average as reader_average,
    )
    from bsgi.statistics.sample import pool as pool
    from bsgi.statistics.validation import Validation as Validation, validate as validate

__getattr__ = lazy_names(__name__, __file__)
