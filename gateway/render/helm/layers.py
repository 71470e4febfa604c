"""Reads the layers that Argo CD passes to Helm: value files, inline values and parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce

from gateway.errors import InvalidSourceData
from gateway.render.batch_files import BatchFileReader, FileLocation
from gateway.render.helm.coalescing import merge_files
from gateway.render.helm.documents import parse_value_text
from gateway.render.helm.parameters import Assignment, apply_parameters, parameters_alone, typed
from gateway.render.helm.results import IncompleteReason
from gateway.render.helm.sources import HelmSource
from gateway.render.helm.submodules import submodule_reason
from gateway.render.helm.value_files import (
    check_duplicate_symlink,
    locate,
    missing,
    read_listed_file,
    skips_repeated_files,
    value_files,
)
from gateway.sources.git import InSubmodule
from gateway.values.parsing import Parsed, Values, from_json
from gateway.values.paths import ValuePath, nested_value_at


@dataclass(slots=True, repr=False)
class ValueFiles:
    """A source's `valueFiles`, weakest first."""

    locations: list[FileLocation] = field(default_factory=list)  # of those that were read
    parsed: list[Parsed] = field(default_factory=list)  # likewise
    reasons: list[IncompleteReason] = field(default_factory=list)
    weaker_count: int = 0  # how many of those that were read are weaker than one that was not

    @property
    def paths(self) -> list[str]:
        return [location.path for location in self.locations]


@dataclass(slots=True, repr=False)
class Parameters:
    """A source's `parameters` and `fileParameters`."""

    groups: list[list[Assignment]]  # for --set, --set-string and --set-file, in the order that Helm applies them
    unread: dict[str, IncompleteReason]  # file parameters, by name

    def unread_paths(self) -> Iterator[ValuePath]:
        """Yield the paths that the unread file parameters set."""
        for name in self.unread:
            yield from _leaf_paths(parameters_alone([[Assignment(name, "unread", str)]]))


def read_value_files(reader: BatchFileReader, helm: HelmSource) -> ValueFiles:
    def read(entry: FileLocation | IncompleteReason) -> Parsed | IncompleteReason | None:
        if isinstance(entry, IncompleteReason):
            return entry
        try:
            return read_listed_file(reader, helm, entry)
        except InSubmodule as error:
            return submodule_reason(reader, entry.tree, entry.path, error)

    entries = value_files(reader, helm)
    files = ValueFiles()
    for position, (entry, found) in enumerate(zip(entries, reader.map_prefetching(read, entries), strict=True)):
        if isinstance(found, IncompleteReason):
            # The same unread file can have another effect in another position.
            files.reasons.append(IncompleteReason(found.reason, found.identity and (found.identity, position)))
            files.weaker_count = len(files.parsed)
        elif found and isinstance(entry, FileLocation):
            files.locations.append(entry)
            files.parsed.append(found)
    if skips_repeated_files(helm) and (reason := check_duplicate_symlink(reader, files.locations)):
        files.reasons.append(reason)
        files.weaker_count = len(files.parsed)
    return files


def read_inline(reader: BatchFileReader, helm: HelmSource) -> Parsed | None:
    """Read `valuesObject` if there is one, else `values`. Argo CD does not merge the two."""
    values_object, text = helm.settings.values_object, helm.settings.values
    if values_object is None:
        return parse_value_text(reader, text.encode(), "the inline values", helm.version) if text else None
    if type(values_object) is not dict:
        raise InvalidSourceData("valuesObject is not a map")
    return from_json(values_object)


def read_parameters(reader: BatchFileReader, helm: HelmSource) -> Parameters:
    """Read the parameters of all three kinds. Within a kind, a repeated name keeps its last value."""
    plain: dict[str, Assignment] = {}
    strings: dict[str, Assignment] = {}
    for parameter in helm.settings.parameters or ():
        name = parameter.name or ""
        text = helm.expand(parameter.value or "")
        if parameter.force_string:
            strings[name] = Assignment(name, text, str, helm.version)
        else:
            plain[name] = Assignment(name, text, typed, helm.version)

    paths = {parameter.name or "": parameter.path or "" for parameter in helm.settings.file_parameters or ()}
    results = reader.map_prefetching(lambda name: _read_file_parameter(reader, helm, name, paths[name]), paths)
    from_files: list[Assignment] = []
    unread: dict[str, IncompleteReason] = {}
    for name, result in zip(paths, results, strict=True):
        if isinstance(result, Assignment):
            from_files.append(result)
        else:
            unread[name] = IncompleteReason(result.reason, result.identity and (result.identity, name))
    return Parameters([list(plain.values()), list(strings.values()), from_files], unread)


def _read_file_parameter(
    reader: BatchFileReader, helm: HelmSource, name: str, written: str
) -> Assignment | IncompleteReason:
    location = locate(reader, helm, written)
    if isinstance(location, IncompleteReason):
        return location
    try:
        file = reader.file(location.tree, location.path)
    except InSubmodule as error:
        return submodule_reason(reader, location.tree, location.path, error)
    if file is None:
        raise missing(location)
    reader.charge_cpu(len(file.content) // 10)
    content = file.content.decode(errors="replace")
    return Assignment(name, f"./{location.path}", lambda _: content, helm.version)


def stronger_than_unread_files(
    files: ValueFiles, inline: Parsed | None, parameters: Parameters
) -> tuple[Values, list[ValuePath]]:
    """Merge the layers that are stronger than every unread value file.

    Also list the paths of lists that stay unknown, because a parameter such as `env[1].value` may edit one item of a
    list that comes from an unread file.
    """
    stronger = [*files.parsed[files.weaker_count :], *([inline] if inline else [])]
    from_files: Values = reduce(merge_files, (parsed.values for parsed in stronger), {})
    given, _ = apply_parameters(from_files, parameters.groups)
    indexed = [assignment for group in parameters.groups for assignment in group if "[" in assignment.argument]
    edited_lists = []
    for assignment in indexed:
        alone = parameters_alone([[assignment]])
        for path in _leaf_paths(alone):
            if type(nested_value_at(alone, path)) is list and type(nested_value_at(from_files, path)) is not list:
                edited_lists.append(path)
    return given, edited_lists


def _leaf_paths(values: Values, above: ValuePath = ()) -> Iterator[ValuePath]:
    """Yield the path of each scalar or list, without looking into lists."""
    for key, value in values.items():
        if type(value) is dict:
            yield from _leaf_paths(value, (*above, key))
        else:
            yield (*above, key)


def check_hydration_settings(
    helm: HelmSource, files: ValueFiles, inline: Parsed | None, parameters: Parameters
) -> IncompleteReason | None:
    """Return a reason unless today's settings give the very command that an earlier hydration recorded."""
    if helm.recorded_commands is None:
        return None
    command, *flags = " ".join(helm.recorded_commands).split(" --")
    expected_files = [f"values ./{path}" for path in files.paths]
    expected_parameters = {
        f"{flag} {assignment.argument}"
        for flag, group in zip(("set", "set-string", "set-file"), parameters.groups, strict=True)
        for assignment in group
    }
    if (
        command.startswith("helm template")
        and not inline
        and [flag for flag in flags if flag.startswith("values ")] == expected_files
        and {flag for flag in flags if flag.startswith("set")} == expected_parameters
    ):
        return None
    return IncompleteReason("the Helm settings of this earlier hydration are not recorded, so today's were used")
