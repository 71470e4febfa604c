"""Imports the parts of kubernetes-asyncio that the gateway uses: its configuration loaders and its ApiClient.

Importing any part of it normally imports every model and API class, which takes 35 MB and half a second. So the
`__init__` of the packages that do that is put off until somebody asks for one of its names. A program that uses both
the apply API and the library still gets all of it.
"""

# ruff: noqa: E402

import sys
from importlib.util import find_spec, module_from_spec
from typing import Any

__all__ = ["ApiClient", "ConfigNode", "Configuration", "ExecProvider", "KubeConfigLoader", "load_incluster_config"]


def _defer_init(name: str) -> None:
    """Make a package's modules importable, and run its `__init__` only when a name is missing from it."""
    if name in sys.modules:
        return
    spec = find_spec(name)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    package, loader = module_from_spec(spec), spec.loader

    def finish_import(attribute: str) -> Any:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = finish_import
    sys.modules[name] = package
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, package)


_defer_init("kubernetes_asyncio")
_defer_init("kubernetes_asyncio.client")
_defer_init("kubernetes_asyncio.client.models")

# The order matters: the library's modules take `rest`, `ApiClient` and `Configuration` from the package `client`.
# isort: off
import kubernetes_asyncio.client.rest
from kubernetes_asyncio.client.api_client import ApiClient
from kubernetes_asyncio.client.configuration import Configuration

vars(kubernetes_asyncio.client).update(ApiClient=ApiClient, Configuration=Configuration)

from kubernetes_asyncio.config import load_incluster_config
from kubernetes_asyncio.config.exec_provider import ExecProvider
from kubernetes_asyncio.config.kube_config import ConfigNode, KubeConfigLoader
