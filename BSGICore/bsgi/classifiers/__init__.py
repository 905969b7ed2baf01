"""Classifiers of lesion features: their training, their validation by patient, and the saved model."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.classifiers.model import Answer as Answer, Classifier as Classifier, LesionValues as LesionValues
    from bsgi.classifiers.provenance import (
        names_images as names_images,
        table_settings as table_settings,
        usual_preset as usual_preset,
    )
    from bsgi.classifiers.settings import (
        LIMITS as LIMITS,
        RECEPTORS as RECEPTORS,
        RECIPE_SETTINGS as RECIPE_SETTINGS,
        ClassifierSettings as ClassifierSettings,
    )
    from bsgi.classifiers.simulated_cohort import (
        new_patient as new_patient,
        simulate_receptor_cohort as simulate_receptor_cohort,
    )
    from bsgi.classifiers.training import train_classifier as train_classifier

__getattr__ = lazy_names(__name__, __file__)
