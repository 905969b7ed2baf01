"""Finding a DCE-MRI exam among files, and choosing its phases. Only headers are read until a volume is asked for."""
