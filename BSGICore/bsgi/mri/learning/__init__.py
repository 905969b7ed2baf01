"""The per-breast 3D network of Witowski et al. (2022): its input, its layers and its training."""
