"""The controls from which all three panels are built."""
