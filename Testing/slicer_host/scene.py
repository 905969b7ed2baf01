"""Slicer's own scene and module logics, wired together as the application wires them."""

from types import SimpleNamespace

import slicer
import vtk

_LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Sequences": "vtkSlicerSequencesLogic",
}
_kept = []


def start_scene(home):
    """Set `slicer.mrmlScene` and `slicer.modules`, and return the application logic."""
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    application.SetTemporaryPath(str(home))
    application.SetSliceLogics(vtk.vtkCollection())
    application.SetViewLogics(vtk.vtkCollection())
    application.SetHomeDirectory(str(home))
    application.SetShareDirectory("share")
    _write_colour_files(home / "share" / "ColorFiles")

    remote = slicer.vtkMRMLRemoteIOLogic()  # scene bundles are unpacked in its cache
    remote.SetMRMLScene(scene)
    remote.GetCacheManager().SetRemoteCacheDirectory(str(home / "cache"))
    remote.AddDataIOToScene()
    _kept.append(remote)

    crosshair = slicer.vtkMRMLCrosshairNode()
    crosshair.SetCrosshairName("default")
    scene.AddNode(crosshair)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)

    slicer.modules = SimpleNamespace()
    for name, class_name in _LOGICS.items():
        logic = getattr(slicer, class_name)()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        application.SetModuleLogic(name, logic)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
    _keep_hierarchy(scene)
    application.SetColorLogic(slicer.modules.colors.logic())
    return application


def _keep_hierarchy(scene):
    """In the application, a data node has an item for as long as it is in the scene, and its children then move up."""

    def on_node(event, node):
        if scene.IsBatchProcessing() or not node.IsA("vtkMRMLStorableNode") or node.GetHideFromEditors():
            return
        hierarchy = scene.GetSubjectHierarchyNode()
        if event == "added":
            hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)
        elif item := hierarchy.GetItemByDataNode(node):
            hierarchy.RemoveItem(item, False, False)

    for name, event in (("added", scene.NodeAddedEvent), ("removed", scene.NodeAboutToBeRemovedEvent)):
        scene.AddObserver(event, vtk.calldata_type(vtk.VTK_OBJECT)(lambda _s, _e, node, name=name: on_node(name, node)))


def _write_colour_files(folder):
    folder.mkdir(parents=True)
    labels = [
        f"{index} {index} {index * 67 % 256} {index * 151 % 256} {index * 29 % 256} 255" for index in range(1, 256)
    ]
    for name in ("GenericColors.txt", "GenericAnatomyColors.txt"):
        (folder / name).write_text("\n".join(["0 Background 0 0 0 0", *labels, ""]))
