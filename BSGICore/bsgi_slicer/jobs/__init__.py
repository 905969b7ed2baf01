"""Slow work in one warm process. `runner` is Slicer's side, `worker` the other, and `channel` lies between them."""
