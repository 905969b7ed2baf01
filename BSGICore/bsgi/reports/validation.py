"""The tables and words about validated scores, for training reports and for `bsgi evaluate`."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from bsgi.reports import score_charts
from bsgi.reports.page import UNKNOWN, interval, number, percent
from bsgi.reports.sections import Listing, section
from bsgi.statistics.validation import FOCI, Validation

Metrics = Mapping[str, Any]
_SHARES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
}
_CALIBRATION = {
    "brier": "Brier score",
    "calibration_slope": "Calibration slope (ideally 1)",
    "calibration_intercept": "Calibration intercept (ideally 0)",
}
_FEW_PATIENTS = 10


def validation_section(found: Validation, heading: str = "Validation", *paragraphs: str) -> Markup:
    """The figures, curves and methods as a part of a report."""
    metrics = found.metrics
    charts = [score_charts.roc_chart({"": found}), score_charts.precision_chart({"": found})]
    charts.append(score_charts.distribution_chart("", found))
    if "calibration_curve" in metrics:
        charts.append(score_charts.calibration_chart({"": metrics["calibration_curve"]}))
    tiles = [auroc_tile("AUROC", metrics)]
    tiles += [(_SHARES[name], percent(metrics[name]), interval(metrics[f"{name}_ci95"], 1, True)) for name in FOCI]
    tiles.append(
        ("Patients", number(metrics["patients"]), f"{metrics['rows']:,} rows, {metrics['positives']:,} positive")
    )
    rows = area_rows(metrics) | cutoff_rows(metrics) | calibration_rows(metrics)
    table = Listing(["Figure", "Value (95% interval)"], list(rows.items()))
    words = (*paragraphs, validation_methods([metrics]))
    return section(heading, *words, tiles=tiles, warnings=cautions("", metrics), tables=[table], charts=charts)


def auroc_tile(label: str, metrics: Metrics) -> tuple[str, str, str]:
    return label, number(metrics["auroc"], 3), f"95% interval {interval(metrics['auroc_ci95'])}"


def estimate(figures: Metrics, name: str, decimals: int = 3, as_percent: bool = False) -> str:
    """A figure followed by its interval, if it has one."""
    value = percent(figures.get(name), decimals) if as_percent else number(figures.get(name), decimals)
    bounds = interval(figures.get(f"{name}_ci95"), decimals, as_percent).removesuffix("%")
    return value if UNKNOWN in (value, bounds) else f"{value} ({bounds})"


def area_rows(metrics: Metrics) -> dict[str, str]:
    rows = {
        "AUROC": estimate(metrics, "auroc"),
        "AUROC, bootstrap interval": interval(metrics["auroc_bootstrap_ci95"]),
        "Area under precision-recall": estimate(metrics, "auprc"),
    }
    for focus in FOCI:
        label = f"Partial AUC, {focus} ≥ {100 * metrics['pauc_above']:g}%"
        rows[label] = estimate(metrics, f"pauc_{focus}", 4)
        rows[f"{label}, standardised"] = estimate(metrics, f"pauc_{focus}_standardised")
    return rows


def cutoff_rows(metrics: Metrics) -> dict[str, str]:
    cutoff = "as in each fold"
    if metrics["threshold"] is not None:
        cutoff = f"≥ {metrics.get('threshold_category') or format(metrics['threshold'], '.6g')}"
        cutoff += " (Youden)" if metrics["threshold_rule"] == "youden" else ""
    return {
        "Called positive": cutoff,
        **{label: estimate(metrics, name, 1, as_percent=True) for name, label in _SHARES.items()},
        "Accuracy of always giving the commoner class": percent(metrics["commoner_class_accuracy"]),
        "True positives / false negatives": f"{metrics['true_positives']:,} / {metrics['false_negatives']:,}",
        "True negatives / false positives": f"{metrics['true_negatives']:,} / {metrics['false_positives']:,}",
    }


def calibration_rows(metrics: Metrics) -> dict[str, str]:
    return {label: estimate(metrics, name) for name, label in _CALIBRATION.items() if name in metrics}


def calibration_advice(metrics: Metrics, offers: bool = True) -> str:
    """What an outside cohort shows of a model's calibration, and what can be done about it."""
    finding = "The calibration is off here" if metrics["miscalibrated"] else "The calibration is not clearly off here"
    if "calibration_slope" in metrics:
        slope, intercept = (estimate(metrics, f"calibration_{name}", 2) for name in ("slope", "intercept"))
        slope = "unknown" if metrics["calibration_slope"] is None else slope
        finding += f": slope {slope}, ideally 1; intercept {intercept}, ideally 0"
    if obstacle := metrics["cannot_recalibrate"]:
        return f"{finding}. It cannot be recalibrated: {obstacle}."
    if after := metrics.get("recalibrated"):
        finding += f". Recalibrating takes the Brier score from {metrics['brier']:.3f} to {after['brier']:.3f}"
    remedy = " To save a recalibrated model, run this again with --recalibrate."
    return f"{finding}.{remedy if offers and metrics['miscalibrated'] else ''}"


def cautions(name: str, metrics: Metrics) -> list[str]:
    fewest, kind = min((metrics[f"{kind}_patients"], kind) for kind in ("positive", "negative"))
    found = []
    if learnt := metrics.get("trained_on"):
        remedy = "Evaluate new cases, or the held_out.csv of its training."
        if others := learnt["other_rows"]:
            remedy = f"On the other rows the AUROC is {estimate(others, 'auroc')}."
        counted = f"{learnt['rows']:,} of these {metrics['rows']:,} rows"
        found.append(f"The model was trained on {counted}, so its figures are too good. {remedy}")
    if fewest < _FEW_PATIENTS:
        found.append(f"Only {fewest} of the patients {'is' if fewest == 1 else 'are'} {kind}, so intervals are rough.")
    if metrics["auroc_ci95"][1] < 0.5:
        found.append("Lower scores point to the positive class. Scores are never reversed: check which is positive.")
    return [f"{name}: {caution}" if name else caution for caution in found]


def validation_methods(scores: Sequence[Metrics]) -> str:
    first = scores[0]
    sentences = [
        "The AUROC is empirical, with DeLong's 95% interval (on the logit scale when near 0 or 1).",
        f"Bootstrap intervals are from {first['resamples']:,} resamples of patients (seed "
        f"{first['seed']}). The precision-recall area is the average precision, with its interval on the logit scale. "
        "Partial areas are standardised as by McClish; theirs is from the Bayesian bootstrap, with half a patient of "
        "each class added at either end of the scale, as in Jeffreys's prior.",
        "Proportions have exact Clopper-Pearson intervals.",
    ]
    if any(metrics["patients"] < metrics["rows"] for metrics in scores):
        sentences.append(
            "Patients have several rows, so DeLong's variance is Obuchowski's for clustered data, and exact intervals "
            "use Korn and Graubard's effective sample size."
        )
    if any(metrics["threshold_rule"] == "youden" for metrics in scores):
        sentences.append("A cut-off chosen by Youden's index on these same rows makes the figures at it look too good.")
    if any("brier" in metrics for metrics in scores):
        sentences.append(
            "Calibration slope and intercept come from logistic regression on the score's logit, the intercept with "
            "the slope held at 1, and have sandwich intervals."
        )
    return " ".join(sentences)
