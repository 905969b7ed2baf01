"""BSGIReceptor's self-tests. They drive the real panel, in desktop Slicer or on the test host."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer

from bsgi.core import read_json
from bsgi.errors import InputError
from bsgi_slicer.panels.panel import hand_over
from bsgi_slicer.scene.display import show_volume
from bsgi_slicer.scene.loading import load_views
from bsgi_slicer.scene.views import add_view, view_from_node
from bsgi_slicer.self_test import SelfTest

QUICK = {"repeats": 1, "permutations": 39}


class BSGIReceptorTest(SelfTest):
    def setUp(self) -> None:
        super().setUp()
        self.panel = self.open("BSGIReceptor")
        for name, value in QUICK.items():
            self.panel.training.numbers[name].value = value

    def test_from_a_study_through_the_effect_to_the_commands_prediction(self) -> None:
        from bsgi.tables import read_cases, read_table, write_table

        study, cohort, labels = self.folder / "study", self.folder / "cohort.csv", self.panel.labels
        self.assertEqual(self.command("simulate", "--receptors", "--patients", 18, "--out", study), 0)
        cases = read_cases(study / "cases.csv")[::2]
        labels.table.currentPath = str(cohort)
        for case in cases:
            self._outline_with_the_effect(case.image, case.mask)
            for name, box in labels.receptors.items():
                box.setCurrentIndex(box.findData(case.columns[name]))
            self.press(labels, labels.add_button)
        self.panel.training.targets.text = "ER"
        self.press(self.panel.training, self.panel.training.train_button)
        self.press(self.panel.prediction, self.panel.prediction.predict_button)
        self.assertIn("simulated", self.panel.prediction.chooser.summary.text)

        # The command starts from the DICOM files and the effect's masks, and measures them itself.
        rows = [
            {"image": case.image, **{name: row[name] for name in ("mask", "patient", "ER")}}
            for case, row in zip(cases, read_table(cohort).rows(), strict=True)
        ]
        table, model, scored = self.folder / "cases.csv", self.folder / "model", self.folder / "scored.csv"
        write_table(table, rows)
        quick = [part for name, value in QUICK.items() for part in (f"--{name}", value)]
        self.assertEqual(self.command("train", "classifier", table, "--out", model, *quick), 0)
        self.assertEqual(self.command("predict", table, "--model", model, "--out", scored), 0)
        ours, theirs = (
            read_json(Path(each) / "metrics.json")["ER"] for each in (self.panel.prediction.chooser.model, model)
        )
        for name in ("auroc", "auroc_ci95", "balanced_accuracy", "permutation_p"):
            np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-9, err_msg=name)
        [answer] = self.panel.prediction.predictions[0].answers
        self.assertAlmostEqual(answer.probability, read_table(scored).numbers("score")[-1], places=6)

    def test_the_simulated_cohort_takes_three_presses(self) -> None:
        training, prediction = self.panel.training, self.panel.prediction
        self.press(training, training.simulate_button)
        self.press(training, training.train_button)
        self.press(prediction, prediction.predict_button)
        self.assertEqual([row[0] for row in prediction.table.rows], ["ER", "PR", "HER2"])
        answers = prediction.predictions[0].answers
        self.assertEqual([answer.better_than_chance for answer in answers], [True, True, False])
        self.assertEqual(prediction.table.rows[2][-1], "No call")
        self.assertIn("HER2: No better than chance.", training.results.verdicts.text)
        self.assertEqual(prediction.table.rows[0][2], f"{prediction.chooser.card().thresholds['ER']:.0%}")
        self.assert_laid_out(self.panel)
        self.assertTrue(prediction.plot.bars)
        self.press(training, training.report_button)
        self.assertIn("simulated", self.opened[0].read_text(encoding="utf-8"))

        self.save_and_reload()
        [table] = slicer.util.getNodesByClass("vtkMRMLTableNode")
        self.assertEqual(float(table.GetCellText(0, table.GetColumnIndex("probability"))), answers[0].probability)
        model = Path(prediction.chooser.model)
        prediction.parameters.set("Model", "")
        with self.answering(model):
            self.press(prediction, prediction.chooser.browse_button)
        self.press(prediction, prediction.predict_button)
        self.assertAlmostEqual(prediction.predictions[0].answers[0].probability, answers[0].probability)

    def test_sites_classes_and_a_covariate_from_training_to_a_recalibrated_prediction(self) -> None:
        from bsgi.features import SETTINGS_COLUMN, settings_cell
        from bsgi.tables import read_table, write_table

        training, prediction, validation = self.panel.training, self.panel.prediction, self.panel.validation
        self.open("BSGIDetect").logic.load()
        left = slicer.util.getNode("L CC")
        hand_over("BSGIReceptor", left, slicer.util.getModuleWidget("BSGISegment").logic.outline(left))
        measured = self.panel.logic.measure().wait()
        made_with = {SETTINGS_COLUMN: settings_cell(measured.settings)}
        lesion = {name: measured.rows[0].features[name] for name in ("tbr_mean", "tbr_max", "shape_area_mm2")}
        for name, sites, seed in (("cases", "AB", 0), ("outside", "C", 1)):
            rows = _lesions_like(lesion, sites, np.random.default_rng(seed))
            write_table(self.folder / f"{name}.csv", [row | made_with for row in rows])
        training.cases.currentPath, training.targets.text = str(self.folder / "cases.csv"), "ER, subtype"
        training.covariates.text = "menopause"
        self.press(training, training.train_button)
        self.assertIn("ER: Better than chance within sites.", training.results.verdicts.text)

        validation.cases.currentPath = str(self.folder / "outside.csv")
        self.assertFalse(validation.recalibrate_button.enabled)
        self.press(validation, validation.validate_button)
        self.assertIn("new site", validation.status.text)
        self.press(validation, validation.recalibrate_button)
        self.assertIn("recalibrated", prediction.chooser.card().name)

        about = {"centre": "C", "menopause": "post"}
        for column, text in about.items():
            prediction.clinical.boxes[column].setEditText(text)
        self.press(prediction, prediction.predict_button)
        self.assertEqual([row[-1] for row in prediction.table.rows[1:4]].count("Most likely"), 1)
        write_table(self.folder / "one.csv", [{"patient": "new", **about, **lesion, **made_with}])
        options = ("--model", prediction.chooser.model, "--out", self.folder / "scored.csv")
        self.assertEqual(self.command("predict", self.folder / "one.csv", *options), 0)
        scored = read_table(self.folder / "scored.csv")
        for answer in prediction.predictions[0].answers:
            self.assertAlmostEqual(answer.probability, scored.numbers(f"score_{answer.target}")[0])
        self.assert_laid_out(self.panel)
        hand_over("BSGIReceptor", slicer.util.getNode("R CC"))
        self.assertEqual(prediction.clinical.cells, {"centre": "", "menopause": ""})

    def test_a_reader_study_gives_the_commands_figures_and_its_messages_name_the_fields(self) -> None:
        from bsgi.tables import write_table

        readers, table, rng = self.panel.readers, self.folder / "readings.csv", np.random.default_rng(0)
        rows = [
            {
                "reader": reader,
                "method": method,
                "case": case,
                "truth": case % 2,
                "rating": rng.normal(gap * (case % 2)),
            }
            for reader in "ABC"
            for method, gap in (("unaided", 1), ("aided", 2))
            for case in range(40)
            if rng.random() > 0.05
        ]
        write_table(table, rows)
        readers.box.collapsed, readers.table.currentPath = False, str(table)
        for name, text in {"label": "truth", "score": "rating", "threshold": "1", "margin": "0.05"}.items():
            readers.options[name].text = text
        self.press(readers, readers.compare_button)
        options = ("--label", "truth", "--score", "rating", "--threshold", 1, "--margin", 0.05)
        self.assertEqual(self.command("evaluate", table, *options, "--out", self.folder / "out"), 0)
        self.press(readers, readers.report_button)
        metrics = read_json(self.folder / "out" / "metrics.json")
        self.assertEqual(read_json(self.opened[0].with_name("metrics.json")), metrics)
        for method in metrics["rating"]["methods"]:
            self.assertIn(f"{method['method']}: mean reader AUROC {method['auroc']:.3f}", readers.summary.text)
        self.assert_laid_out(self.panel)

        readers.options["margin"].text = "5"
        self.assertEqual((readers.summary.text, readers.report_button.enabled), ("", False))
        readers.compare_button.click()
        self.assertRaises(InputError, readers.status.job.wait)
        self.assertIn("“Margin” takes", readers.status.text)
        readers.options["margin"].text, readers.options["reader"].text = "0.05", "none"
        self.press(readers, readers.compare_button)
        self.assertIn("⚠ Ignored “Margin”", readers.summary.text)

    def test_an_export_gets_its_ending_and_another_views_outlines_are_refused(self) -> None:
        self.open("BSGIDetect").logic.load()
        left, lesions = slicer.util.getNode("L CC"), self.panel.lesions
        outlines = slicer.util.getModuleWidget("BSGISegment").logic.outline(left)
        hand_over("BSGIReceptor", left, outlines)
        self.press(lesions, lesions.measure_button)
        with self.answering(self.folder / "features"):
            self.press(lesions, lesions.export_button)
        self.assertGreater(float(self.rows(self.folder / "features.csv")[0]["tbr_mean"]), 1.3)
        hand_over("BSGIReceptor", slicer.util.getNode("R CC"), outlines)
        lesions.measure_button.click()
        self.assertIn("another image", lesions.status.text)

    def test_the_outlines_of_a_deleted_view_fit_only_that_view_loaded_again(self) -> None:
        detect, lesions = self.open("BSGIDetect").logic, self.panel.lesions
        detect.load()
        left, right = slicer.util.getNode("L CC"), slicer.util.getNode("R CC")
        outlines = slicer.util.getModuleWidget("BSGISegment").logic.outline(left)
        again = add_view(view_from_node(left), "Again")
        show_volume(left)
        slicer.mrmlScene.RemoveNode(left)
        for volume, drawn in ((right, []), (again, [outlines])):
            hand_over("BSGIReceptor", volume, outlines)
            show_volume(volume)
            if slicer.util.mainWindow():
                self.assertEqual(self.in_red_view(), [volume, *drawn])
            lesions.measure_button.click()
            self.assertEqual("another image" in lesions.status.text, not drawn)
        lesions.status.job.wait()

    def _outline_with_the_effect(self, image: Any, true_mask: Any) -> None:
        """Load a view, click on its lesion in BSGISegment, apply, and hand the outline over."""
        from bsgi.reading import read_mask, read_view

        [volume] = load_views([image]).wait().nodes
        hand_over("BSGISegment", volume)
        segment = slicer.util.getModuleWidget("BSGISegment")
        editor = segment.outline.editor
        editor.setActiveEffectByName("BSGI lesion")
        tool = editor.activeEffect().self().tool
        tool.pick(*np.argwhere(read_mask(true_mask, read_view(image))).mean(axis=0).round().astype(int).tolist())
        tool.options.apply.click()
        editor.setActiveEffect(None)
        hand_over("BSGIReceptor", volume, segment.logic.segmentation)


def _lesions_like(lesion: dict[str, float], sites: str, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Ninety invented rows around `lesion`. ER follows its first feature, and the subtype its second."""
    rows = []
    for number, noise in enumerate(rng.normal(size=(90, len(lesion)))):
        labels = {"ER": int(noise[0] + rng.normal(0, 0.6) > 0), "subtype": "XYZ"[np.digitize(noise[1], [-0.4, 0.4])]}
        about = {
            "patient": f"{sites}{number}",
            "centre": sites[number % len(sites)],
            "menopause": rng.choice(["pre", "post"]),
        }
        rows.append(
            about
            | labels
            | {name: value * (1 + 0.1 * z) for (name, value), z in zip(lesion.items(), noise, strict=True)}
        )
    return rows
