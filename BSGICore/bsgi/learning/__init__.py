"""Training any kind of model: labels, splits, validation, the card and the report."""
