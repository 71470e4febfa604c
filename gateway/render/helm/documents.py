"""Reads the YAML documents of a value file. Helm 3 reads only the first, and Helm 4 merges them all."""

import re
from collections.abc import Iterator
from functools import partial

from gateway.errors import InvalidSourceData
from gateway.render.batch_files import BatchFileReader, FileTree
from gateway.render.helm.coalescing import MAX_CHART_BYTES, merge_files
from gateway.render.helm.versions import HelmVersion
from gateway.values.parsing import Parsed, Values, size_of

_SEPARATOR = re.compile(rb"^---(.*)\n", re.MULTILINE)
_GO_BUFFER_BYTES = 4096


def read_value_file(reader: BatchFileReader, tree: FileTree, path: str, version: HelmVersion) -> Parsed | None:
    """Parse a value file in git or in a packaged chart. Return None if there is no such file."""
    if version == 3 or is_file_read_alike(reader, tree, path):
        return reader.values(tree, path)
    file = reader.file(tree, path)
    assert file, "a missing file is read alike"
    parse = partial(parse_value_text, reader, file.content, version=version)
    return reader.parse_once(f"{file.blob} for Helm {version}", tree, path, parse)


def is_read_alike(data: bytes) -> bool:
    """Tell whether Helm 3 and 4 are sure to read this content alike: it has one document, and a final newline."""
    has_separator = b"\n---" in data or (data.startswith(b"---") and not data.startswith(b"---\n"))
    return not data or (data.endswith(b"\n") and not has_separator)


def is_file_read_alike(reader: BatchFileReader, tree: FileTree, path: str) -> bool:
    file = reader.file(tree, path)
    return file is None or reader.memoize(("read alike", file.blob), partial(is_read_alike, file.content))


def parse_value_text(reader: BatchFileReader, data: bytes, name: str, version: HelmVersion) -> Parsed:
    """Parse the content of a value file. `name` is used in error messages."""
    if version == 3:
        return reader.parse(data, name)
    reader.charge_cpu(len(data))
    data = _with_final_newline(data)
    values: Values = {}
    size = 0
    for part in _documents(data, name):
        try:
            parsed = reader.parse(data[part], name)
        except InvalidSourceData:
            # Parsing it again below blank lines gives an error that counts lines from the top of the file.
            parsed = reader.parse(b"\n" * data.count(b"\n", 0, part.start) + data[part], name)
        # The limit on aliases holds for each document, so the whole file needs one too.
        size += parsed.size + 8 * len(values)
        if size > MAX_CHART_BYTES:
            raise InvalidSourceData(f"{name}: merging its documents takes over {MAX_CHART_BYTES >> 20} MB")
        values = merge_files(values, parsed.values)
    return Parsed(values, size_of(values))


def _with_final_newline(data: bytes) -> bytes:
    """End the last line, as Helm 4's line reader does. It loses an unended line that exactly fills its buffer."""
    last_line_start = data.rfind(b"\n") + 1
    if (len(data) - last_line_start) % _GO_BUFFER_BYTES == 0:
        return data[:last_line_start]
    return data + b"\n"


def _documents(data: bytes, name: str) -> Iterator[slice]:
    """Split at the lines that start with `---`, as Helm 4 does before it parses anything."""
    start = 0
    for separator in _SEPARATOR.finditer(data):
        if separator[1].strip()[:1] not in (b"", b"#"):
            line = data.count(b"\n", 0, separator.start()) + 1
            raise InvalidSourceData(f"{name}, line {line}: Helm 4 allows only a comment after ---")
        if separator.start() > start:
            yield slice(start, separator.start())
            start = separator.end()
    yield slice(start, len(data))
