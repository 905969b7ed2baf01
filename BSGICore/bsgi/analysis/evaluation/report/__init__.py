"""The report of `bsgi evaluate`."""
