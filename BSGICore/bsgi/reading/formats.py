"""Tell a file's format from its first bytes, and turn a decoder's failure into a refusal."""

import stat
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bsgi.core.files import MAX_FILE_BYTES
from bsgi.errors import BSGIError, InputError
from bsgi.reading.limits import require_within

DICOM, NRRD, NIFTI = "DICOM", "NRRD", "NIfTI"
VOLUME_FORMATS = (NRRD, NIFTI)
PREAMBLE_BYTES = 132  # of a DICOM file, with its mark
_ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz")
_SIGNATURES = {
    NRRD: (b"NRRD000",),
    "PNG": (b"\x89PNG",),
    "JPEG": (b"\xff\xd8\xff",),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "BMP": (b"BM",),
    DICOM: (b"\x02\0\0\0", b"\x02\0\x01\0", b"\x08\0"),  # old archives leave out the preamble
}


def format_of(path: Path) -> str:
    start = b""
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):  # reading a pipe or a device might never end
            with path.open("rb", buffering=0) as stream:
                start = stream.read(PREAMBLE_BYTES)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be opened: {error}") from error
    if stat.S_ISDIR(status.st_mode):
        raise InputError(f"{path} is a folder that cannot be listed, or was given in place of a file.")
    require_within(path, status.st_size, MAX_FILE_BYTES, "bytes")
    if start[128:] == b"DICM":
        return DICOM
    if path.name.lower().endswith((".nii", ".nii.gz")) and start:
        return NIFTI
    for name, signatures in _SIGNATURES.items():
        if start.startswith(signatures):
            return name
    refuse_archives([path])
    raise InputError(f"{path} is not DICOM, NRRD, NIfTI, PNG, JPEG, TIFF or BMP." if start else f"{path} is empty.")


def refuse_archives(paths: Iterable[Path]) -> None:
    """For when no image was found among `paths`: a download that was never unpacked is the likeliest cause."""
    for path in paths:
        if path.suffix.lower() in _ARCHIVE_SUFFIXES and not path.name.lower().endswith(".nii.gz"):
            raise InputError(f"{path} is a compressed archive. Unpack it, and give what it holds.")


@contextmanager
def refusing(path: Path, file_format: str) -> Iterator[None]:
    """Decoders raise almost any exception on a damaged file, and warn about harmless faults in sound ones."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except BSGIError:
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1].strip()[:200]
        raise InputError(f"{path} is a damaged or incomplete {file_format} file: {cause}") from error
