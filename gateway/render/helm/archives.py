"""Packs a chart's files as the archive that Helm is given."""

import io
import tarfile
from collections.abc import Mapping

CHART_FOLDER = "chart"


def archive_of(files: Mapping[str, bytes]) -> bytes:
    """Pack the files as a .tgz archive. It is read once and at once, so it is not compressed."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=0) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()
