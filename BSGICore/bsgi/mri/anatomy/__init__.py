"""Where the breasts, their glands and the chest are, found by rules on a coarse grid."""
