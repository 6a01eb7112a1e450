"""Detect file corruption that decoders tolerate.

Decoders fill lost data with flat regions, which are easy to reconstruct and inflate the scores.
"""

import re
import struct
from pathlib import Path

# libjpeg's other warnings are about files that are unusual but intact.
_JPEG_CORRUPTION = re.compile("corrupt|premature|inconsistent", re.IGNORECASE)
_JPEG_EXTRANEOUS_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(..)")
_JPEG_READ_AHEAD_BYTES = 10  # Bound on the padding that libjpeg reads ahead and does not report.
_MAX_TRAILING_ZEROS = 256  # Accepted as padding, as is a tenth of the file if that is more.
_BOX_HEADER_BYTES = 8


def check_jpeg_stream(stream: bytes) -> None:
    """Decode a JPEG stream in strict mode, and raise ValueError if it is corrupt.

    Decoding at 1/8 scale is fast and still reads every coefficient.
    """
    import simplejpeg

    try:
        stored_space = simplejpeg.decode_jpeg_header(stream, strict=False)[2].upper()
        output_space = "CMYK" if stored_space in ("CMYK", "YCCK") else "RGB"
        simplejpeg.decode_jpeg(stream, output_space, min_height=1, min_width=1, strict=True)
    except ValueError as error:
        if _JPEG_CORRUPTION.search(str(error)) and not _is_zero_padding(stream, str(error)):
            raise


def _is_zero_padding(stream: bytes, warning: str) -> bool:
    """Return whether `warning` is about zeros before a marker, which some cameras write.

    Extraneous bytes that result from corruption are not zeros.
    """
    match = _JPEG_EXTRANEOUS_BYTES.search(warning)
    if not match:
        return False
    padded_marker = bytes(int(match[1])) + bytes([0xFF, int(match[2], 16)])
    # Zeros beyond the decoder's read-ahead were decoded as pixel data.
    return padded_marker in stream and bytes(_JPEG_READ_AHEAD_BYTES) + padded_marker not in stream


def check_trailing_zeros(path: Path) -> None:
    """Raise EOFError for an interrupted download: a preallocated file that ends in zeros."""
    stream = path.read_bytes()
    zero_count = len(stream) - len(stream.rstrip(b"\0"))
    if zero_count > max(_MAX_TRAILING_ZEROS, len(stream) // 10):
        raise EOFError(f"its last {zero_count:,} bytes are all zeros")


def check_box_lengths(path: Path) -> None:
    """Raise EOFError if a HEIC file is shorter than the lengths that its boxes declare."""
    file_size = path.stat().st_size
    offset = 0
    with path.open("rb") as file:
        while offset + _BOX_HEADER_BYTES <= file_size:
            file.seek(offset)
            length, box_type, extended_length = struct.unpack(">I4sQ", file.read(16).ljust(16))
            # A box of length 0 extends to the end of the file. Any other type is a vendor trailer.
            if length == 0 or not box_type.isalnum():
                return
            offset += max(extended_length if length == 1 else length, _BOX_HEADER_BYTES)
    if offset > file_size:
        raise EOFError(f"its last {offset - file_size:,} bytes are missing")
