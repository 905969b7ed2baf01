"""The parts of BSGIDetect: its logic, the sections of its panel, and its self-tests."""
