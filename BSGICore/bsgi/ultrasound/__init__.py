"""Breast ultrasound: descriptors in the BI-RADS lexicon, a category for an outlined mass, and help with outlining."""
