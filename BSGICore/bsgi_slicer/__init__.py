"""What the Slicer modules share. Slicer's own process uses only the packages that Slicer bundles; the rest is a job.

`scene` turns nodes into images and back, `jobs` runs slow work in another process, and `panels` holds the controls.
"""
