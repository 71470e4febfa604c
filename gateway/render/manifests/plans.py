"""What a tool has decided to render for a source. Deciding needs no file's content, so results are cached by plan."""

import hashlib
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from gateway.render.batch_files import FileLocation, Location
from gateway.render.inputs.records import BaseUse, Inputs
from gateway.render.manifests.records import Manifests
from gateway.render.packaged_tree import PackagedTree
from gateway.render.renderers import Renderers
from gateway.render.request import RenderRequest
from gateway.runtime.budget import Budget
from gateway.sources.charts import RECHECK_SECONDS, ChartArchive
from gateway.values.masking import Masker

BYTES_PER_FILE = 400


class CopiedFile(NamedTuple):
    location: Location | FileLocation
    blob: str


class RenderJob(Protocol):
    """One tool's way from files to objects. With the files, its `repr` must tell all that decides the result."""

    def render(self, contents: dict[str, bytes], renderers: Renderers, masker: Masker, budget: Budget) -> Manifests:
        """Render the content of the build's files, which come under the same names. It runs in a thread."""


@dataclass(frozen=True, repr=False)
class Build:
    """One rendering. Builds of equal content are equal, at whatever commit, so they share one result."""

    remote: Hashable
    digest: bytes
    job: RenderJob = field(compare=False)
    files: dict[str, CopiedFile] = field(compare=False)  # to read, in order, by the job's name for each
    app: Hashable = field(compare=False)  # whose turns at the renderers it uses
    archives: frozenset[ChartArchive] = field(compare=False)  # that hold some of the files
    size: int = field(compare=False)  # approximate bytes

    @classmethod
    def of(cls, request: RenderRequest, remote: Hashable, job: RenderJob, files: dict[str, CopiedFile]) -> "Build":
        blobs = [(name, file.blob) for name, file in files.items()]
        described_job = repr(job)
        digest = hashlib.sha256(f"{described_job} {blobs}".encode(errors="surrogatepass")).digest()
        app = (request.scope.installation.plane, request.instance_name)
        trees = (file.location.tree for file in files.values())
        archives = frozenset(tree.archive for tree in trees if isinstance(tree, PackagedTree))
        size = len(described_job) + BYTES_PER_FILE * len(files) + sum(archive.size for archive in archives)
        return cls(remote, digest, job, files, app, archives, size)


class SourcePlan(NamedTuple):
    subject: str  # names the source in messages
    build: Build | None = None  # None if nothing can be rendered
    reasons: tuple[str, ...] = ()
    remote_bases: tuple[BaseUse, ...] = ()
    may_change: bool = False
    is_partial: bool = False  # the build leaves out a part that has objects
    unpinned_part: str | None = None  # names an input that the source's commit may not fix, such as a remote base
    uses_project_name: bool = False


@dataclass(frozen=True, slots=True)
class Plans:
    """The plan of each of an app's sources."""

    sources: tuple[SourcePlan, ...]
    namespace: str | None = None  # the destination's, for the objects that name none
    inputs: Inputs | None = None  # what they were made from, so that a later commit can be told to leave them valid
    made_at: float = field(default_factory=time.monotonic, compare=False)

    @property
    def builds(self) -> list[Build]:
        return [plan.build for plan in self.sources if plan.build]

    @property
    def may_change(self) -> bool:
        return any(plan.may_change for plan in self.sources)

    @property
    def lifetime(self) -> float | None:
        """The seconds for which they may still be cached, or None if they last."""
        if self.may_change:
            return 0
        may_use_packages = any(plan.build is None or plan.build.archives for plan in self.sources)
        return max(self.made_at + RECHECK_SECONDS - time.monotonic(), 0) if may_use_packages else None

    @property
    def size(self) -> int:
        return sum(build.size for build in self.builds) + (self.inputs.size if self.inputs else 0)
