"""The wrapped library that holds the effects' C++ classes."""

import slicer

qSlicerSegmentEditorScriptedEffect = slicer.qSlicerSegmentEditorScriptedEffect
