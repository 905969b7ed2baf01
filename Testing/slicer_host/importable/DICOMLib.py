"""The base classes of a DICOM plugin (Modules/Scripted/DICOMLib/DICOMPlugin.py)."""

import pydicom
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
        header = pydicom.dcmread(loadable.files[0], stop_before_pixels=True)
        series, study = (str(header.get(f"{level}InstanceUID") or "unknown") for level in ("Series", "Study"))
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        item = hierarchy.CreateItem(hierarchy.GetSceneItemID(), dataNode)
        hierarchy.SetItemUID(item, "DICOM", series)
        patient = str(header.get("PatientID") or f"Patient-{study}")
        slicer.vtkSlicerSubjectHierarchyModuleLogic.InsertDicomSeriesInHierarchy(hierarchy, patient, study, series)
