"""`bsgi evaluate`: from a table of scores to metrics, tables, figures and a report."""
