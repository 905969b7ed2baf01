"""The base classes of a DICOM plugin (Modules/Scripted/DICOMLib/DICOMPlugin.py)."""

import slicer


class DICOMLoadable:
    def __init__(self):
        self.files, self.name, self.tooltip, self.warning = [], "Unknown", "", ""
        self.selected, self.confidence = False, 0.5


class DICOMPlugin:
    def __init__(self):
        self.loadType = "Generic DICOM"
        self.tags = {"seriesDescription": "0008,103E", "seriesNumber": "0020,0011"}

    def addSeriesInSubjectHierarchy(self, loadable, dataNode):
        tags = ("0010,0020", "0020,000D", "0020,000E")
        patient, study, series = (slicer.dicomDatabase.fileValue(loadable.files[0], tag) or "unknown" for tag in tags)
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        hierarchy.SetItemUID(hierarchy.CreateItem(hierarchy.GetSceneItemID(), dataNode), "DICOM", series)
        slicer.vtkSlicerSubjectHierarchyModuleLogic.InsertDicomSeriesInHierarchy(hierarchy, patient, study, series)
