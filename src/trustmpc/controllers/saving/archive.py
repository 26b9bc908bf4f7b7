"""The container: a zip of one JSON document and its arrays, sealed by a checksum."""

import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from trustmpc.errors import DataError

FORMAT = 1
DOCUMENT = "trustmpc.json"
# A zip holds the name of its first member at this byte.
NAME_AT = 30
# The zip's comment, and so the end of the file, is the SHA-256 of all before it, in hexadecimal.
SEAL = 64


def pack(document: dict[str, Any], arrays: list[np.ndarray]) -> bytes:
    """Return the bytes of a file. The same content always gives the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        archive.comment = bytes(SEAL)
    body = buffer.getvalue()[:-SEAL]
    return body + _seal(body)


def unpack(path: Path) -> tuple[dict[str, Any], list[np.ndarray]]:
    """Return the document and the arrays of a file that is whole and of this format."""
    with path.open("rb") as file:
        data = file.read(NAME_AT + len(DOCUMENT))
        if data[NAME_AT:] != DOCUMENT.encode():
            raise DataError(
                f"{path} is not a saved controller, or its start is damaged; pass a file that "
                "`save` wrote"
            )
        data += file.read()
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("it has been compressed")
        document = json.loads(archive.read(DOCUMENT))
        if document["format"] <= FORMAT:
            if document["format"] != FORMAT or data[-SEAL:] != _seal(data[:-SEAL]):
                raise ValueError("its checksum does not match")
            members = (archive.open(f"{n}.npy") for n in range(len(archive.infolist()) - 1))
            return document, [np.lib.format.read_array(m, allow_pickle=False) for m in members]
    except Exception as cause:  # Stray bytes make zipfile and NumPy raise errors of many kinds.
        raise damaged(path, cause) from cause
    raise DataError(
        f"{path} has format {document['format']}, from a newer trustmpc; this one reads format "
        f"{FORMAT}, so upgrade it"
    )


def damaged(path: Path, cause: object) -> DataError:
    return DataError(f"{path} is damaged ({cause}); load an earlier copy, or start afresh")


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
