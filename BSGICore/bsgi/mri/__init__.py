"""Dynamic contrast-enhanced MRI: finding an exam's phases, mapping its enhancement, and the per-breast 3D network."""
