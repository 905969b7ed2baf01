"""Several scanners or centres: finding them, harmonising them, and a verdict that they cannot sway."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, strategies as st

import bsgi
from bsgi.classifiers import combat
from bsgi.classifiers.harmonisation import Harmonisation
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.training import ClassifierRecipe
from bsgi.errors import InputError
from bsgi.learning import sites as sites_module
from bsgi.learning.folds import permute_labels, site_splits
from bsgi.learning.validation import fit_splits
from bsgi.models.card import read_arrays
from bsgi.statistics.delong import auroc, auroc_from
from bsgi.statistics.strata import aurocs_within, influence_within
from bsgi.tables import read_table
from builders.feature_tables import QUICK, feature_columns, site_columns, write_columns
from builders.training import HERE, dataset_of, loaded, validated

DEFAULT = ClassifierRecipe(ClassifierSettings(repeats=1, permutations=39))


def test_combat_is_neurocombats():
    """The expected rows are from neuroCombat 0.2.12."""
    sites, (i, j) = np.repeat([0, 1, 2], [12, 20, 8]), np.mgrid[1:41, 1:7]
    x = np.sin(i * j + i * i) * (1 + sites[:, None] * j / 4) + np.cos(j * (sites[:, None] + 1)) + 10 * j
    moments = combat.pooled_moments([x[sites == site] for site in range(3)])
    expected = {
        0: [11.09636, 20.04398, 28.88939, 38.17629, 49.19202, 62.25855],
        12: [9.38864, 19.87706, 30.90518, 41.71689, 51.68823, 63.2023],
        39: [9.7929, 20.94825, 28.52282, 41.24846, 49.68914, 58.53772],
    }
    for row, values in expected.items():
        gain, shift = combat.correction(x[sites == sites[row]], *moments)
        np.testing.assert_allclose(x[row] * gain + shift, values, atol=1e-4)


def test_harmony_takes_gaps_outliers_and_a_feature_that_is_only_the_site():
    rng, sites = np.random.default_rng(0), np.repeat(["a", "b"], 60)
    x = rng.normal(size=(120, 8)) * np.repeat([1, 3], 60)[:, None] + 5 * (sites == "b")[:, None]
    x[0, 0], x[::3, 1], x[:, 2], x[60:, 3] = 1e6, np.nan, sites == "b", np.nan
    found = Harmonisation.of(x, sites, np.arange(120)).apply(x, sites, np.arange(120))
    assert (np.isnan(found) == np.isnan(x)).all() and np.ptp(found[:, 2]) == 0
    for column in (0, 1, 4):
        first, second = (np.nanquantile(part, [0.25, 0.75]) for part in np.split(found[:, column], 2))
        np.testing.assert_allclose(first, second, atol=0.9)


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_the_auroc_within_sites_counts_the_pairs_of_a_site(seed, count):
    rng = np.random.default_rng(seed)
    labels, scores, patients = np.arange(40) % 2, rng.integers(0, 6, 40).astype(float), rng.permutation(40) // 2
    sites = rng.integers(0, count, 40)
    pairs = [(p, n) for p, n in product(range(1, 40, 2), range(0, 40, 2)) if sites[p] == sites[n]]
    expected = np.mean([(np.sign(scores[p] - scores[n]) + 1) / 2 for p, n in pairs])
    area = auroc_from(influence_within(labels, scores, sites, patients))
    assert [area.value, *aurocs_within(labels[:, None], scores[:, None], sites)] == pytest.approx([expected] * 2)
    assert count > 1 or area.variance == pytest.approx(auroc(labels, scores, patients).variance)


@given(st.integers(0, 10**6))
def test_permutations_keep_each_sites_classes_and_each_patients_label(seed):
    rng = np.random.default_rng(seed)
    patients, labels, sites = (each.repeat(2) for each in (np.arange(20), *rng.integers(0, 3, (2, 20))))
    sites[1] = 3  # one patient was imaged at two sites
    permuted = permute_labels(labels, patients, 10, rng, sites)
    assert (permuted[::2] == permuted[1::2]).all()
    for rows in (sites == site for site in range(4)):
        assert (np.sort(permuted[rows], axis=0) == np.sort(labels[rows])[:, None]).all()
    assert not any({*patients[a]} & {*patients[b]} for a, b in site_splits(labels % 2, patients, sites, 1))


def test_a_label_that_follows_only_the_scanner_is_chance(tmp_path, bsgi_command):
    cases = write_columns(tmp_path / "cases.csv", site_columns({"A": 0.2, "B": 0.8}, shift=0))
    result = bsgi_command("train", "classifier", cases, "--out", tmp_path / "model", *QUICK)
    assert "2 sites, by scanner" in result.output and "no better than chance within sites" in result.output
    figures = bsgi.load_model(tmp_path / "model").card.performance["ER"]
    assert not figures["better_than_chance"] and figures["auroc_within_site_ci95"][0] < 0.5
    assert "Site alone: 0.8" in result.output
    assert validated(dataset_of(site_columns({"A": 0.2, "B": 0.8}, shift=0), sites=False))["better_than_chance"]


def test_sites_that_each_have_one_label_prove_nothing(tmp_path):
    cases = write_columns(tmp_path / "cases.csv", site_columns({"A": 0, "B": 1, "C": 1}, each=15, shift=1))
    figures = bsgi.train(cases, tmp_path / "model", repeats=1, permutations=39, jobs=1).metrics["ER"]
    assert (figures["auroc_within_site"], figures["better_than_chance"]) == (None, False)
    assert "cannot be told from the site" in (tmp_path / "model/report.html").read_text("utf-8")


def test_a_signal_survives_site_effects():
    shares = {"A": 0.25, "B": 0.45, "C": 0.65}
    plain = validated(dataset_of(site_columns(shares, each=100, effects=0), sites=False))
    figures = validated(dataset_of(site_columns(shares, each=100)))
    assert figures["better_than_chance"] and figures["auroc"] == pytest.approx(plain["auroc"], abs=0.02)
    assert figures["auroc_site_left_out"] == pytest.approx(figures["auroc_within_site"], abs=0.04)


def test_no_other_test_row_reaches_the_harmonisation_of_a_known_site():
    data = dataset_of(site_columns({"A": 0.3, "B": 0.6}))
    (split, *_), x = DEFAULT.plan(data).splits(data.labels, data.groups, np.random.default_rng(0)), data.x.copy()
    x[split.test[1:]] += 50
    before, after = (fit_splits(DEFAULT, each, [split], HERE)[0].scores[0] for each in (data, data.with_values(x)))
    assert before == pytest.approx(after, abs=1e-9)


@pytest.mark.parametrize(
    ("own", "in_sheet", "named", "expected"),
    [
        ({"Centre ID": [1, 2.0, "2"]}, {}, "", {"1", "2.0"}),
        ({}, {"MRI vendor": ["GE", "ge", "Siemens"]}, "", {"GE", "Siemens"}),
        (
            {"scanner": ["GE", "Dilon"]},
            {"hospital": ["a", "a", "b"]},
            "",
            {f"{h} / {s}" for h in "ab" for s in ("GE", "Dilon")},
        ),
        ({"scanner": ["GE", "NA"]}, {}, "", {"GE", ""}),
        ({"site": ["left", "right"], "center": [0.5, 1.5]}, {}, "", {""}),
        ({"site": ["UOQ", "retroareolar"]}, {}, "", {""}),
        ({"scanner": ["GE", "Dilon"], "room": range(11, 19)}, {}, "Room", {str(n) for n in range(11, 19)}),
        ({"scanner": ["GE", "Dilon"]}, {}, "none", {""}),
    ],
)
def test_the_site_is_found_in_either_table(tmp_path, own, in_sheet, named, expected):
    columns = feature_columns()
    sheet = {"patient": columns["patient"], "ER": columns.pop("ER")}
    tables = [
        write_columns(tmp_path / f"{number}.csv", table | {k: (list(v) * 60)[:60] for k, v in added.items()})
        for number, (table, added) in enumerate([(columns, own), (sheet, in_sheet)])
    ]
    rows = loaded(ClassifierRecipe(ClassifierSettings(site=named)), *tables).rows
    assert {example.site for example in rows.examples} == expected and len(rows.feature_names) == 12


def test_a_wrong_site_column_is_refused(tmp_path, monkeypatch):
    cases = write_columns(tmp_path / "cases.csv", site_columns({"A": 0.5, "B": 0.5}))
    with pytest.raises(InputError, match="Did you mean 'scanner'"):
        bsgi.train(cases, tmp_path / "model", site="scaner")
    monkeypatch.setattr(sites_module, "MAX_SITES", 1)
    with pytest.raises(InputError, match=r"2 sites.*--site none"):
        bsgi.train(cases, tmp_path / "model")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Of three sites, one of which has a single patient."""
    folder, columns = tmp_path_factory.mktemp("sites"), site_columns({"A": 0.3, "B": 0.6})
    columns["scanner"][0] = "Tiny"
    bsgi.train(write_columns(folder / "cases.csv", columns), folder / "model", repeats=1, permutations=39, jobs=1)
    return folder / "model"


def scored(model, folder, columns, **options):
    out = folder / f"scores{len(list(folder.iterdir()))}.csv"
    bsgi.predict(write_columns(folder / "new.csv", columns), out, model, **options)
    return read_table(out)


def test_known_and_new_sites_are_scored_alike(model, tmp_path):
    known, new = (scored(model, tmp_path, site_columns({name: 0.45}, each=80, seed=1)) for name in "BZ")
    assert (set(known.texts("flag_codes")), set(new.texts("flag_codes"))) == ({""}, {"new_site"})
    assert np.corrcoef(known.numbers("score"), new.numbers("score"))[0, 1] > 0.97
    assert known.numbers("score").mean() == pytest.approx(new.numbers("score").mean(), abs=0.1)
    assert auroc(new.labels("ER"), new.numbers("score")).value > 0.8


def test_a_few_rows_of_a_new_site_and_rows_of_no_site_are_flagged(model, tmp_path):
    columns = site_columns({"Z": 0.5}, each=19, seed=1)
    unnamed = {name: values for name, values in site_columns({"A": 0.5}, seed=1).items() if name != "scanner"}
    for table in (columns, unnamed):
        assert all(
            "site_unknown" in codes
            for codes in scored(model, tmp_path, table, allow_unsuitable=True).texts("flag_codes")
        )


def test_the_model_keeps_nothing_of_a_site_with_one_patient(model):
    card = bsgi.load_model(model).card
    assert card.input["sites"] == ["A", "B"] and "tiny" not in (model / "model.json").read_text("utf-8").lower()
    assert read_arrays(model, card)["sites0.shift"].shape == (2, 12)


def confounded(**renamed):
    """The label follows the scanner alone. `renamed` gives other columns a cell for scanner A and one for B."""
    columns = site_columns({"A": 0.15, "B": 0.85}, each=80, shift=0)
    scanners = columns.pop("scanner")
    return columns | {name: [cells[scanner == "B"] for scanner in scanners] for name, cells in renamed.items()}


def test_two_models_of_one_maker_are_two_sites(tmp_path):
    table = write_columns(tmp_path / "t.csv", confounded(Manufacturer=("GE", "GE"), ManufacturerModelName="XY"))
    (figures,) = bsgi.train(table, tmp_path / "m", "classifier", repeats=1, permutations=39).metrics.values()
    assert (figures["better_than_chance"], len(figures["sites"])) == (False, 2)


def test_a_site_under_an_unknown_heading_is_named_on_the_card(tmp_path):
    table = write_columns(tmp_path / "t.csv", confounded(Tesla=(1.5, 3)) | {"coin": [0, 1] * 80})
    card = bsgi.train(table, tmp_path / "m", "classifier", repeats=1, permutations=39).card
    assert "train again with --site 'Tesla'" in card.caveat


def test_a_true_signal_is_not_blamed_on_a_column_that_also_follows_the_label(tmp_path):
    columns = site_columns({"A": 0.3, "B": 0.7}, each=80, effects=0)
    columns["ward"] = columns.pop("scanner")
    trained = bsgi.train(write_columns(tmp_path / "t.csv", columns), tmp_path / "m", "classifier", permutations=39)
    assert next(iter(trained.metrics.values()))["better_than_chance"]
    assert "--site" not in trained.card.caveat


@pytest.mark.parametrize(("share", "words"), [(0.15, "Within sites, the AUROC"), (0, "No site has both classes")])
def test_evaluate_says_when_a_score_only_tells_the_sites_apart(tmp_path, share, words):
    rng, second = np.random.default_rng(0), np.arange(200) % 2
    columns = {"hospital": second, "label": second ^ (rng.random(200) < share), "score": rng.normal(3 * second)}
    figures = bsgi.evaluate(write_columns(tmp_path / "t.csv", columns))["score"]
    assert figures["auroc"] > 0.75
    assert words in " ".join(figures["caveats"])


def test_a_covariate_whose_blanks_follow_the_label_is_named_on_the_card(tmp_path):
    columns = feature_columns(80, shift=0)
    columns["age"] = [40 + at if label else "" for at, label in enumerate(columns["ER"])]
    table = write_columns(tmp_path / "t.csv", columns)
    card = bsgi.train(table, tmp_path / "m", "classifier", covariates=["age"], repeats=1, permutations=39).card
    assert "Whether age is blank gives ER away" in card.caveat
