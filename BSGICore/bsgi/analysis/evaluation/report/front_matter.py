"""What a paper opens with: the flow from the table's rows to those analysed, and the cohort by outcome."""

import numpy as np

from bsgi.analysis.evaluation.report.parts import ReportPart
from bsgi.analysis.evaluation.results import Results
from bsgi.reports import cohort
from bsgi.reports.flow import Stage, flow_chart
from bsgi.statistics.sample import Figures


def front_matter(results: Results, figures: Figures) -> ReportPart:
    """`figures` are those of the first score or panel."""
    rows, left_out = results.rows, figures["left_out"]
    scale = next(iter([*rows.scores.values(), *(panel.scale for panel in rows.panels.values())]))
    read = np.isfinite(scale.values) if rows.scores else ~np.isnan(scale.values).all(axis=(0, 1))
    used = np.flatnonzero(np.isfinite(rows.labels) & read)
    is_plain = rows.is_about_cancer and (rows.label_column or "").casefold() in ("label", "truth")
    outcomes = [
        f"{'' if is_plain else rows.label_column} {('negative', 'positive')[int(label)]}" for label in rows.labels[used]
    ]
    characteristics = {name: values[used] for name, values in rows.characteristics.items()}
    table = cohort.cohort_table([name.strip() for name in outcomes], rows.patients[used].tolist(), characteristics, "")
    stages = [f"{len(results.source):,} rows in {results.source.path.name}"]
    if is_merged := len(rows.labels) < len(results.source):
        stages.append(f"{len(rows.labels):,} {rows.unit}")
    in_doubt = 0 if is_merged else len(rows.in_doubt)
    statuses = {why: count for why, count in left_out["no_score_by_status"].items() if why not in ("", "ok")}
    reasons = {"whose match is in doubt": in_doubt, "with no label": left_out["no_label"] - in_doubt}
    reasons |= statuses | {"with no score": left_out["no_score"] - sum(statuses.values())}
    analysed = (
        f"{figures['rows']:,} {rows.unit} of {figures['patients']:,} patients\n"
        f"{figures['positives']:,} positive, {figures['rows'] - figures['positives']:,} negative"
    )
    flow = flow_chart([*map(Stage, stages[:-1]), Stage(stages[-1], reasons), Stage(analysed)])
    return ReportPart("Cohort", [], [table], {"flow": flow}, [cohort.METHODS if characteristics else ""])
