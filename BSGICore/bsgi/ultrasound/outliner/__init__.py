"""The network that finds and outlines masses, unprompted or from a box or a click, and its training."""
