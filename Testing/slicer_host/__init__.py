"""Runs the extension without the desktop application.

The scene, nodes, logics and slice rendering are Slicer's own, from `slicer-core`. The shell around them is made of
stand-ins that reject what Slicer would reject:

    proxy.py             Qt, with PythonQt's manners
    standins/            classes of `slicer` and `ctk`; `@exposed` puts one in its module
    importable/          modules that Slicer has on its path, such as `DICOMLib`
    slicer_submodules/   modules under `slicer`, such as `slicer.ScriptedLoadableModule`

Importing this package starts nothing. `host.Host` does, and `python -m slicer_host` takes Slicer's own options.
"""
