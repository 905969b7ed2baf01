"""Classifiers of lesion features: their training, their validation by patient, and the saved model."""
