"""Where nodes go in the Data module: patient, study, image, and under an image what was derived from it."""

import slicer
from slicer.i18n import tr as _

from bsgi_slicer.scene.records import Node

_UID = "DICOM"  # as the DICOM browser has it, so that a study is one item however its images were loaded


def file_in_study(node: Node, patient: str, study: str, date: str = "") -> None:
    """An image with neither a patient ID nor a study UID stays where it is."""
    if not (patient or study):
        return
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    patient_uid, study_uid = patient or f"Patient-{study}", study or f"Study-{patient}"
    if not (patient_item := hierarchy.GetItemByUID(_UID, patient_uid)):
        patient_item = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), patient or _("No patient ID"))
        hierarchy.SetItemUID(patient_item, _UID, patient_uid)
    if not (study_item := _child(patient_item, study_uid)):
        study_item = hierarchy.CreateStudyItem(patient_item, _("Study {date}").format(date=date).strip())
        hierarchy.SetItemUID(study_item, _UID, study_uid)
    hierarchy.CreateItem(study_item, node)


def patient_and_study(node: Node) -> dict[str, str]:
    """The IDs of the patient and the study that Slicer has filed a node under."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node)
    items = {level: item and hierarchy.GetItemAncestorAtLevel(item, level.title()) for level in ("patient", "study")}
    return {level: hierarchy.GetItemUID(each, _UID) for level, each in items.items() if each}


def file_beside(node: Node, sibling: Node) -> None:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    if item := hierarchy.GetItemByDataNode(sibling):
        hierarchy.CreateItem(hierarchy.GetItemParent(item), node)


def file_under(node: Node, image: Node) -> None:
    """The image's branch starts folded."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(image) or hierarchy.CreateItem(hierarchy.GetSceneItemID(), image)
    if not hierarchy.GetNumberOfItemChildren(item):
        hierarchy.SetItemExpanded(item, False)
    hierarchy.CreateItem(item, node)


def filed_under(node: Node) -> Node:
    """The image in whose branch `node` is, or else `node` itself."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node)
    return (item and hierarchy.GetItemDataNode(hierarchy.GetItemParent(item))) or node


def remove_node(node: Node) -> None:
    """Remove a node with its display and storage nodes."""
    parts = [node.GetNthDisplayNode(index) for index in range(node.GetNumberOfDisplayNodes())]
    nodes = [*reversed(parts), node.GetStorageNode(), node]  # a colour bar goes before what it describes
    # The Segment Editor and the Data module log errors for outlines and points that have lost their display node.
    for each in nodes if node.IsA("vtkMRMLVolumeNode") else nodes[::-1]:
        if each is not None and slicer.mrmlScene.IsNodePresent(each):
            slicer.mrmlScene.RemoveNode(each)


def remove_image(image: Node) -> None:
    """As `remove_node`. Its study and its patient go too, if nothing else is in them."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(image)
    ancestors = [item and hierarchy.GetItemAncestorAtLevel(item, level) for level in ("Study", "Patient")]
    remove_node(image)
    for each in filter(None, ancestors):
        if not hierarchy.GetNumberOfItemChildren(each):
            hierarchy.RemoveItem(each)


def _child(parent: int, uid: str) -> int:
    """Anonymisers give the studies of different patients the same UID, so only this patient's are searched."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    children = [
        hierarchy.GetItemByPositionUnderParent(parent, at) for at in range(hierarchy.GetNumberOfItemChildren(parent))
    ]
    return next((each for each in children if hierarchy.GetItemUID(each, _UID) == uid), 0)
