"""Reads kubeconfig files, and chooses the clusters to watch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gateway.errors import InvalidSourceData, StartupError
from gateway.formats.yaml import read_documents

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class ClusterChoice:
    """Names a plane, and says where its address and credentials are.

    With a context and no kubeconfig, kubectl's default files are read. With neither, the pod's account is used.
    """

    name: str
    kubeconfig: Path | None
    context: str | None


class KubeContext(NamedTuple):
    """A context's `cluster` and `user` blocks, with their paths made absolute."""

    cluster: dict[str, Any]
    user: dict[str, Any]


class _Entry(msgspec.Struct):
    name: str
    cluster: dict[str, Any] | None = None
    user: dict[str, Any] | None = None
    context: dict[str, Any] | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None
    contexts: list[_Entry] | None = None


class Kubeconfig:
    """Merges kubeconfig files as kubectl does: the first to define a name wins.

    kubernetes-asyncio's merger is not used: it lets the last `current-context` win, and its errors quote credentials.
    """

    def __init__(self, path: Path | None) -> None:
        wanted = [path.expanduser()] if path else _default_paths()
        found = [each for each in wanted if each.exists()]
        if not found:
            raise StartupError(
                f"No kubeconfig at {', '.join(map(str, wanted))}: pass --kubeconfig FILE, "
                "or use --files PATH or --demo to run without a cluster."
            )
        self.label = ", ".join(map(str, found))
        self.current: str | None = None
        self.contexts: dict[str, dict[str, Any]] = {}
        self._clusters: dict[str, dict[str, Any]] = {}
        self._users: dict[str, dict[str, Any]] = {}
        for each in found:
            file, folder = _read(each), each.absolute().parent
            self.current = self.current or file.current_context
            for entry in file.contexts or ():
                self.contexts.setdefault(entry.name, entry.context or {})
            for entry in file.clusters or ():
                self._clusters.setdefault(entry.name, _with_absolute_paths(entry.cluster or {}, folder))
            for entry in file.users or ():
                self._users.setdefault(entry.name, _with_absolute_paths(entry.user or {}, folder))

    def context(self, name: str | None) -> KubeContext:
        """Return the named context, or else the current one."""
        name = name or self.current
        if not name or name not in self.contexts:
            cause = f"has no context {name!r}" if name else "names no current context"
            known = ", ".join(sorted(self.contexts))
            advice = f"pass --context with one of {known}" if known else "pass a --kubeconfig that has one"
            raise StartupError(f"Kubeconfig {self.label} {cause}: {advice}.")
        cluster, user = (str(self.contexts[name].get(part) or "") for part in ("cluster", "user"))
        where = f"Context {name!r} of kubeconfig {self.label}"
        if not self._clusters.get(cluster, {}).get("server"):
            raise StartupError(f"{where} names cluster {cluster!r}, which has no server: add it to that file.")
        if user and user not in self._users:
            raise StartupError(f"{where} names user {user!r}, who is not defined: add it to that file.")
        return KubeContext(self._clusters[cluster], self._users.get(user, {}))


def choose_clusters(kubeconfig: Path | None, contexts: Sequence[str], plane_name: str | None) -> list[ClusterChoice]:
    """Choose a cluster for each `[ALIAS=]NAME`. With none, use the pod's account, or else the current context."""
    if plane_name and len(contexts) > 1:
        raise StartupError("--plane-name names a single plane: with several, use --context ALIAS=NAME.")
    if not kubeconfig and not contexts and _in_cluster():
        return [ClusterChoice(plane_name or "in-cluster", None, None)]
    config = Kubeconfig(kubeconfig)
    choices: dict[str, ClusterChoice] = {}
    for text in contexts or [config.current or ""]:
        alias, name = text.split("=", 1) if "=" in text and text not in config.contexts else ("", text)
        if contexts and not name:
            raise StartupError(f"--context {text!r} names no context: write NAME or ALIAS=NAME.")
        if alias and plane_name and alias != plane_name:
            raise StartupError(f"The plane is named both {alias!r} and {plane_name!r}: drop --plane-name.")
        config.context(name)
        plane = alias or plane_name or name
        if plane in choices:
            raise StartupError(f"Two planes are named {plane!r}: give each its own name with --context ALIAS=NAME.")
        choices[plane] = ClusterChoice(plane, kubeconfig, name)
    return list(choices.values())


def _in_cluster() -> bool:
    has_account = bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and (SERVICE_ACCOUNT / "token").exists()
    return has_account and not os.environ.get("KUBECONFIG")


def _default_paths() -> list[Path]:
    listed = [Path(part).expanduser() for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]
    return listed or [Path.home() / ".kube/config"]


def _read(path: Path) -> _File:
    try:
        documents = read_documents(path.read_bytes(), str(path))
        return msgspec.convert(documents[0].value, _File) if documents else _File()
    except OSError as error:
        cause = f"{path}: {error.strerror}"
    except msgspec.ValidationError as error:
        cause = f"{path}: {error}"
    except InvalidSourceData as error:
        cause = str(error)
    raise StartupError(f"Cannot read kubeconfig {cause}. Fix it, or pass another with --kubeconfig.")


def _with_absolute_paths(block: dict[str, Any], folder: Path) -> dict[str, Any]:
    block = {key: value for key, value in block.items() if value not in (None, "")}
    block |= {key: str(folder / str(block[key])) for key in _PATH_FIELDS if key in block}
    match block.get("exec"):
        case {"command": str(command)} if os.sep in command:
            block["exec"] = block["exec"] | {"command": str(folder / command)}
    return block
