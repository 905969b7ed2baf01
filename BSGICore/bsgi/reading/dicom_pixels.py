"""Decode DICOM pixels, once it is known that they cannot unpack to more than the header claims."""

import struct
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import get_decoder, iter_pixels, pixel_array

from bsgi.errors import InputError
from bsgi.reading.dicom import frames_shape, number, text
from bsgi.reading.formats import DICOM
from bsgi.reading.limits import MAX_FRAMES, MAX_RLE_FRAME_BYTES, require_shape, require_within, shape_text
from bsgi.reading.volumes import ascii_folder, from_sitk, itk_reader

# GDCM ends the process on some damaged streams, so it decodes only what nothing else can.
_SAFER_DECODERS = ("pydicom", "pyjpegls", "pillow", "pylibjpeg")
_LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
_JPEG_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_JPEG_SCAN = b"\xff\xda"
_J2K_START = b"\xff\x4f\xff\x51"


def stored_pixels(path: Path, file: Dataset, frames: list[int] | None = None) -> np.ndarray:
    """Stored values as (frames, rows, columns), with a last axis of RGB if in colour. `frames` are indices."""
    shape = frames_shape(path, file)
    require_within(path, shape[0], MAX_FRAMES, "frames")
    require_shape(path, shape if frames is None else (len(frames), *shape[1:]))
    if "PixelData" not in file:
        raise InputError(f"{path} has no pixel data: it may be cut short.")
    syntax = _syntax(file)
    decoder, plugin = get_decoder(syntax), ""
    if syntax == uid.JPEGExtended12Bit and number(file, "BitsStored") != 8:
        _require_honest_frames(path, file, shape)
        packed = list(generate_frames(file.PixelData, number_of_frames=shape[0]))
        return np.stack([_twelve_bit_jpeg(packed[index], file) for index in frames or range(shape[0])])
    if syntax.is_encapsulated:
        if not decoder.is_available:
            raise InputError(f"{path} is compressed as {syntax.name}, and no installed package decodes that.")
        _require_honest_frames(path, file, shape)
        plugin = next((name for name in _SAFER_DECODERS if name in decoder.available_plugins), "")
    if frames is None:
        pixels = pixel_array(file, decoding_plugin=plugin, allow_excess_frames=False)
        return pixels if shape[0] > 1 else pixels[np.newaxis]
    return np.stack(list(iter_pixels(file, indices=frames, decoding_plugin=plugin)))


def _twelve_bit_jpeg(packed: bytes, file: Dataset) -> np.ndarray:
    """pydicom's only decoder for these is under the GPL. ITK has one, and is given a file of the bare frame."""
    bare = Dataset()
    bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    bare.Rows, bare.Columns, bare.PixelRepresentation = file.Rows, file.Columns, file.PixelRepresentation
    bare.SamplesPerPixel, bare.PhotometricInterpretation = 1, "MONOCHROME2"
    bare.BitsAllocated, bare.BitsStored, bare.HighBit = 16, 12, 11
    bare.add_new("PixelData", "OB", encapsulate([packed]))
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    with ascii_folder() as folder:
        bare.save_as(folder / "frame.dcm", enforce_file_format=True)
        return from_sitk(itk_reader(folder / "frame.dcm", DICOM).Execute())[0][0]


def is_lossy(file: Dataset) -> bool:
    return text(file, "LossyImageCompression") == "01" or _syntax(file) in _LOSSY_SYNTAXES


def _syntax(file: Dataset) -> uid.UID:
    """An old file may not name its transfer syntax, which pydicom's decoders need."""
    unnamed = uid.ImplicitVRLittleEndian if file.original_encoding[1] else uid.ExplicitVRBigEndian
    return file.file_meta.setdefault("TransferSyntaxUID", unnamed).value


def _require_honest_frames(path: Path, file: Dataset, shape: tuple[int, int, int]) -> None:
    """Decoders believe the size inside a compressed frame, not the header that passed the limits."""
    syntax, count = _syntax(file), 0
    for packed in generate_frames(file.PixelData, number_of_frames=shape[0]):
        count += 1
        if syntax == uid.RLELossless:
            require_within(path, len(packed), MAX_RLE_FRAME_BYTES, "bytes in a run-length frame")
            continue
        is_2000 = syntax in uid.JPEG2000TransferSyntaxes
        size = _jpeg_2000_size(packed) if is_2000 else _jpeg_size(packed, file.BitsAllocated)
        claimed = (*shape[1:], int(number(file, "SamplesPerPixel") or 1))
        if size != claimed:
            raise InputError(
                f"{path} is damaged: its header says {shape_text(claimed)} values a frame, "
                f"and compressed frame {count} says {shape_text(size)}."
            )
    if count != shape[0]:
        raise InputError(f"{path} is damaged or incomplete: its header says {shape[0]} frames, and it holds {count}.")


def _jpeg_size(packed: bytes, bits_allocated: int) -> tuple[int, ...]:
    """The frame's size, if the segments before the scan are sound: GDCM does not survive unsound ones."""
    at, frames = 2, []
    while (marker := packed[at : at + 2]) != _JPEG_SCAN:
        if marker[0] != 0xFF or marker[1] < 0xC0 or 0xD0 <= marker[1] <= 0xD9:
            raise ValueError(f"byte {at} of a compressed frame is not a JPEG segment")
        if marker[1] in _JPEG_FRAME_MARKERS:
            frames.append(struct.unpack_from(">BHHB", packed, at + 4))
        at += 1 if marker[1] == 0xFF else 2 + int.from_bytes(packed[at + 2 : at + 4])
    if len(frames) != 1 or not 2 <= frames[0][0] <= min(bits_allocated, 16):
        raise ValueError("a compressed frame does not have the header's bit depth")
    return frames[0][1:]


def _jpeg_2000_size(packed: bytes) -> tuple[int, ...]:
    right, bottom, left, top, samples = struct.unpack_from(">4I16xH", packed, packed.index(_J2K_START) + 8)
    return bottom - top, right - left, samples
