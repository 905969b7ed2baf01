"""The parts of BSGIReceptor: its logic, the sections of its panel, and its self-tests."""
