"""A whole recipe with its model in one file: the brighter an image, the likelier it is positive."""

from dataclasses import replace

import numpy as np

from bsgi.learning.recipe import Fit, Recipe
from bsgi.models.estimators import Affine, from_data
from bsgi.models.model import Model, Prediction, digest
from bsgi.reading import read_case_image


class BrightnessModel(Model):
    def __init__(self, card, arrays, device="auto"):
        super().__init__(card, arrays)
        self.estimator = from_data(card.parameters["estimator"], arrays)

    def read(self, case):
        return read_case_image(case).pixels

    def digest(self, given):
        return digest(given.tobytes())

    def objection(self, given):
        return "" if given.any() else "The image is blank."

    def answer(self, given):
        score = float(self.estimator(np.array([[given.mean()]]))[0])
        return Prediction(score, "positive" if score >= self.card.thresholds["cut_off"] else "negative")


class BrightnessRecipe(Recipe):
    task = "brightness"
    model_type = "toys.toy_recipe:BrightnessModel"

    def load(self, example):
        pixels = read_case_image(example.case).pixels
        return replace(example, data=float(pixels.mean()), image=digest(pixels.tobytes()))

    def fit(self, train, test, run):
        means, new = (np.array([example.data for example in part.examples]) for part in (train, test))
        slope, offset = np.polyfit(means, train.labels, 1)
        estimator = Affine(np.array([slope]), float(offset))
        return Fit(estimator, estimator(new[:, None]))
