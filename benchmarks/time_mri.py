"""DCE-MRI: reading, mapping, outlining and motion correction, beside SimpleITK."""

import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from bsgi.core.boxes import widened
from bsgi.mri.finding import find_exam
from bsgi.mri.loading import Phases, load_phases
from bsgi.mri.mapping import map_exam
from bsgi.mri.measurements import measure_region
from bsgi.mri.motion import correct_motion
from bsgi.mri.regions import outline_at, outline_in_box
from bsgi.reading import to_sitk
from builders.mr_dicom import write_full_size
from harness import DATA, Timing, cold_command, once, warm

SMALL, FULL = "real, 3 x 60 x 256 x 256 DICOM", "real, enlarged to 3 x 160 x 448 x 448 DICOM"


def read_with_itk(folder: Path) -> list[np.ndarray]:
    """Every series, without telling which is which."""
    reader = sitk.ImageSeriesReader
    folders = sorted({str(path.parent) for path in folder.rglob("*") if path.is_file()})
    series = [reader.GetGDCMSeriesFileNames(each, uid) for each in folders for uid in reader.GetGDCMSeriesIDs(each)]
    return [sitk.GetArrayFromImage(sitk.ReadImage(files, sitk.sitkFloat32)) for files in series]


def map_with_itk(phases: Phases) -> None:
    """The maps and opened, labelled regions, without leaving out the chest."""
    pre, post1, post2 = (to_sitk(volume, phases.geometry) for volume in phases.volumes)
    first, second = post1 - pre, post2 - pre
    percent, _ratio, late = 100 * first / pre, first / second, (post2 - post1) / post1
    _kinetics = (percent > 50) * (1 + (late <= 0.1) + (late < -0.1))
    enhancing = sitk.BinaryMorphologicalOpening(sitk.SmoothingRecursiveGaussian(first, 1) > 0.5 * pre, [1] * 3)
    sitk.LabelStatisticsImageFilter().Execute(first, sitk.ConnectedComponent(enhancing))


def register_with_itk(phases: Phases) -> None:
    """Demons on the same 3 mm voxels."""
    fixed = to_sitk(phases.coarse.post1, phases.coarse.geometry)
    for small, volume in ((phases.coarse.pre, phases.pre), (phases.coarse.post2, phases.post2)):
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(30)
        demons.SetStandardDeviations(2)
        field = demons.Execute(fixed, to_sitk(small, phases.coarse.geometry))
        sitk.Resample(to_sitk(volume, phases.geometry), sitk.DisplacementFieldTransform(field))


def exam_timings(folder: Path, size: str, out: Path) -> Iterable[Timing]:
    ours, theirs = warm(lambda: load_phases(find_exam(folder)), 1), warm(lambda: read_with_itk(folder), 1)
    yield Timing(
        "Find, read and check the phases", "Python", "warm", size, ours, None, "SimpleITK, reading only", theirs
    )
    phases = load_phases(find_exam(folder))
    ours, theirs = once(lambda: map_exam(phases)), once(lambda: map_with_itk(phases))
    yield Timing("Maps and regions", "Python", "warm", size, ours, None, "SimpleITK filters", theirs)
    tumour = map_exam(phases).regions[0]
    box, click = widened(tumour.box, (2, 2, 2), phases.pre.shape), np.rint(tumour.centre).astype(int).tolist()
    for name, outline in (("box", lambda: outline_in_box(phases, box)), ("click", lambda: outline_at(phases, click))):
        seconds = warm(lambda outline=outline: measure_region(outline(), phases))
        yield Timing(f"Outline and measure from a {name}", "Python", "warm", size, seconds)
    if size == SMALL:
        ours, theirs = once(lambda: correct_motion(phases)), once(lambda: register_with_itk(phases))
        yield Timing("Motion correction", "Python", "warm", size, ours, None, "SimpleITK demons", theirs)
    yield Timing("Inspect an exam", "command", "cold", size, *cold_command("inspect", folder))
    note = "with maps, masks, features and reports written"
    yield Timing("Analyse an exam", "command", "cold", size, *cold_command("analyze", folder, "--out", out), note=note)


def panel_timings(folder: Path) -> Iterable[Timing]:
    from slicer_host.host import shared_host

    with shared_host().active() as host:
        mri = host.open("BSGIDetect").mri.mri
        for state in ("cold", "warm"):
            seconds = once(lambda: mri.start_mapping(mri.start_finding(folder).wait()).wait())
            yield Timing("Find the phases and map them", "panel", state, SMALL, seconds)


def run() -> Iterable[Timing]:
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        with zipfile.ZipFile(DATA / "mri_nact_pilot/UCSF-BR-06_dicom.zip") as archive:
            archive.extractall(root / "small")
        (small,) = root.glob("small/*/dynamic")
        write_full_size(root / "full", DATA)
        yield from exam_timings(small, SMALL, root / "small results")
        yield from exam_timings(root / "full", FULL, root / "full results")
        yield from panel_timings(small)
