"""The cohort table and the flow diagram."""

import numpy as np
from scipy.stats import fisher_exact, mannwhitneyu

from bsgi.reports.cohort import cohort_table
from bsgi.reports.flow import Stage, flow_chart

OUTCOMES = ["no"] * 6 + ["yes"] * 5


def test_the_cohort_table_has_medians_counts_gaps_and_tests():
    age = np.array([40, 41, 42, 43, 44, np.nan, 50, 52, 54, 56, 58.0])
    arm = ["a"] * 5 + ["b"] * 5 + [""]
    table = cohort_table(OUTCOMES, range(11), {"Age": age, "Arm": arm})
    rows = {row[0]: row[1:] for row in table.rows}
    assert table.headings == ["Characteristic", "All", "no", "yes", "p"]
    p = mannwhitneyu(age[:5], age[6:], method="asymptotic", use_continuity=False).pvalue
    assert rows["Age"][1:] == ["42 (41 to 43)", "54 (52 to 56)", f"{p:.3f}"]
    assert rows["Age: missing"][:3] == ["1 (9%)", "1 (17%)", "0 (0%)"]
    assert rows["Arm: a"] == ["5 (45%)", "5 (83%)", "0 (0%)", f"{fisher_exact([[5, 0], [1, 4]]).pvalue:.3f}"]
    assert rows["Arm: missing"][0] == "1 (9%)"


def test_a_patient_counts_once_for_each_outcome_and_then_nothing_is_tested():
    table = cohort_table(OUTCOMES, [0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4], {"Age": np.arange(11.0)})
    assert table.rows[0][1:4] == ["5", "3", "3"] and table.rows[1][-1] == "–"


def test_the_flow_diagram_shows_only_what_happened():
    svg = flow_chart([Stage("1,200 rows", {"with no label": 200, "unread": 0}), Stage("1,000 <lesions>")]).svg
    assert "200 with no label" in svg and "unread" not in svg and "&lt;lesions&gt;" in svg
