"""Uptake in a planar gamma image: the breast, its background, and a lesion's ratio to that background."""
