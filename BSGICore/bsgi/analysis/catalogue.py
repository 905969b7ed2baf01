"""Every modality and recipe. A new one is a line here."""

from bsgi.core.registry import MODALITIES, RECIPES

MODALITIES["gamma"] = "bsgi.detection.modality:GAMMA"  # it takes whatever no later one owns
MODALITIES["mri"] = "bsgi.mri.modality:MRI"
MODALITIES["ultrasound"] = "bsgi.ultrasound.modality:ULTRASOUND"

# TASK/NAME, as in a model's card. The first of a task is its usual recipe.
RECIPES["detector/default"] = "bsgi.detection.training.recipes:MapRecipe"
RECIPES["detector/thesis"] = "bsgi.detection.training.recipes:ThesisDetectorRecipe"
RECIPES["classifier/default"] = "bsgi.classifiers.training:ClassifierRecipe"
RECIPES["classifier/thesis"] = "bsgi.classifiers.training:ThesisClassifierRecipe"
RECIPES["ultrasound/ultrasound"] = "bsgi.ultrasound.recipes:UltrasoundRecipe"
RECIPES["ultrasound/interlenghi"] = "bsgi.ultrasound.recipes:InterlenghiRecipe"
RECIPES["ultrasound/outliner"] = "bsgi.ultrasound.outliner.recipe:OutlinerRecipe"
RECIPES["mri/reduced"] = "bsgi.mri.learning.training:MRIRecipe"
RECIPES["mri/witowski"] = "bsgi.mri.learning.training:MRIRecipe"
