"""Builds the arguments that Argo CD gives `helm template`, and lists the files that they name."""

from dataclasses import dataclass, field
from functools import reduce

import msgspec
from msgspec.structs import replace

from gateway.errors import InvalidSourceData
from gateway.model.capabilities import Capabilities
from gateway.render.batch_files import BatchFileReader, FileLocation
from gateway.render.helm.coalescing import merge_files
from gateway.render.helm.layers import read_inline, read_parameters, read_value_files
from gateway.render.helm.parameters import Assignment, apply_parameters, parameters_alone
from gateway.render.helm.results import IncompleteReason
from gateway.render.helm.sources import HelmSource
from gateway.render.helm.value_files import (
    check_duplicate_symlink,
    find_listed_file,
    locate,
    skips_repeated_files,
    value_files,
)
from gateway.render.manifests.plans import CopiedFile
from gateway.values.parsing import Values

VALUES_FOLDER = "values"

_PARAMETERS_FOLDER = "parameters"


@dataclass(repr=False)
class Command:
    """All of the command but the chart, and the cluster's version and APIs."""

    arguments: list[str] = field(default_factory=list)
    copied: dict[str, CopiedFile] = field(default_factory=dict)
    written: dict[str, bytes] = field(default_factory=dict)
    parameters: Values = field(default_factory=dict)  # what they set, which may be secret
    unread: list[str] = field(default_factory=list)  # why the command cannot be run
    doubts: list[str] = field(default_factory=list)  # why its output may differ from Argo CD's


def release_name(helm: HelmSource) -> str:
    """Return the release's name. By default it is the app's, without the namespace that an instance name has."""
    return helm.settings.release_name or helm.request.instance_name.rpartition("_")[2]


def release_namespace(helm: HelmSource) -> str:
    return helm.settings.namespace or helm.request.destination_namespace or ""


def capabilities_for(helm: HelmSource) -> Capabilities:
    """Return the version and APIs that the app's settings give, or else its cluster's."""
    return with_overrides(helm.request.capabilities, helm.settings.kube_version, helm.settings.api_versions)


def with_overrides(cluster: Capabilities, kube_version: str | None, api_versions: list[str] | None) -> Capabilities:
    if not kube_version and not api_versions:
        return cluster
    require_plain_text([kube_version or "", *(api_versions or ())])
    return Capabilities(kube_version or cluster.kube_version, tuple(api_versions or ()) or cluster.api_versions)


def read_command(reader: BatchFileReader, helm: HelmSource) -> Command:
    """Build the command. Each argument is one `--flag=value`, so no text of the app's can pass for a flag."""
    command, settings = Command(), helm.settings
    name = release_name(helm)
    if "{{" in name:
        command.unread.append("its releaseName is a template, which could look up a host's name")
    command.arguments.append(f"--name-template={name}")
    if namespace := release_namespace(helm):
        command.arguments.append(f"--namespace={namespace}")
    reader.map_prefetching(lambda add: add(command, reader, helm), (_add_parameters, _add_value_files))
    _add_inline_values(command, helm)
    switches = {
        "--include-crds": not settings.skip_crds,
        "--skip-schema-validation": settings.skip_schema_validation,
        "--skip-tests": settings.skip_tests,
    }
    command.arguments += (flag for flag, is_set in switches.items() if is_set)
    command.doubts += (each.reason for each in helm.unknown_settings())
    require_plain_text(command.arguments)
    return command


def require_plain_text(arguments: list[str]) -> None:
    if any("\0" in argument for argument in arguments):
        raise InvalidSourceData("a Helm setting holds a NUL character, which no program can be given")


def _add_parameters(command: Command, reader: BatchFileReader, helm: HelmSource) -> None:
    parameters = read_parameters(reader, helm)
    plain, strings, from_files = parameters.groups
    command.unread += (each.reason for each in parameters.unread.values())
    if not any(parameters.groups):
        return
    # Whether a parameter applies, and whether their order matters, depends on the values under them.
    below = filter(None, (*read_value_files(reader, helm).parsed, read_inline(reader, helm)))
    _, overlap = apply_parameters(reduce(merge_files, (each.values for each in below), {}), parameters.groups)
    if overlap:
        command.doubts.append(overlap.reason)
    command.parameters = parameters_alone(parameters.groups)
    command.arguments += (f"--set={each.argument}" for each in plain)
    command.arguments += (f"--set-string={each.argument}" for each in strings)
    for position, assignment in enumerate(from_files):
        _add_file_parameter(command, reader, helm, assignment, f"{_PARAMETERS_FOLDER}/{position}")


def _add_file_parameter(
    command: Command, reader: BatchFileReader, helm: HelmSource, assignment: Assignment, copy_name: str
) -> None:
    if "=" in assignment.name or "," in assignment.name:
        # Argo CD does not escape the name, so Helm would take a part of it for another file's path.
        raise InvalidSourceData(f"the name of the file parameter {assignment.name[:200]!r} holds = or a comma")
    paths = {each.name or "": each.path or "" for each in helm.settings.file_parameters or ()}
    location = locate(reader, helm, paths[assignment.name])
    assert isinstance(location, FileLocation), "the parameter has been read"
    file = reader.file(*location)
    assert file, "the parameter has been read"
    command.copied[copy_name] = CopiedFile(location, file.blob)
    command.arguments.append(f"--set-file={replace(assignment, text=copy_name).argument}")


def _add_value_files(command: Command, reader: BatchFileReader, helm: HelmSource) -> None:
    entries = value_files(reader, helm)
    command.unread += (entry.reason for entry in entries if isinstance(entry, IncompleteReason))
    listed = [entry for entry in entries if isinstance(entry, FileLocation)]
    files = reader.map_prefetching(lambda location: find_listed_file(reader, helm, location), listed)
    existing = [CopiedFile(location, file.blob) for location, file in zip(listed, files, strict=True) if file]
    for position, file in enumerate(existing):
        copy_name = f"{VALUES_FOLDER}/{position}.yaml"
        command.copied[copy_name] = file
        command.arguments.append(f"--values={copy_name}")
    if skips_repeated_files(helm) and (doubt := check_duplicate_symlink(reader, listed)):
        command.doubts.append(doubt.reason)


def _add_inline_values(command: Command, helm: HelmSource) -> None:
    """Pass `valuesObject` if there is one, else `values`. Argo CD does not merge the two."""
    values_object, text = helm.settings.values_object, helm.settings.values
    if values_object is not None or text:
        copy_name = f"{VALUES_FOLDER}/inline.yaml"
        is_text = values_object is None
        command.written[copy_name] = (text or "").encode() if is_text else msgspec.json.encode(values_object) + b"\n"
        command.arguments.append(f"--values={copy_name}")
