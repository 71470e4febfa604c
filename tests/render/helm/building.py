"""Apps and charts for the Helm tests."""

import io
import json
import tarfile

from gateway.model.application_decoding import decode_application
from gateway.model.installation import Installation
from tests.lab import fleet

FILES = Installation("test", in_cluster=False)
TEMPLATE = fleet.CHART["charts/app/templates/values.yaml"]


def app(sources, revisions, name="shop", project="default", namespace="shop", spec=None, **status):
    """An app that was last compared at `revisions`, one for each source."""
    if isinstance(sources, dict):
        held, pinned = {"source": sources}, {"revision": revisions}
    else:
        held, pinned = {"sources": sources}, {"revisions": revisions}
    document = {
        "metadata": {"name": name, "namespace": "argocd"},
        "spec": {"project": project, "destination": {"namespace": namespace}, **(spec or held)},
        "status": {"sync": {"comparedTo": held, **pinned}, **status},
    }
    return decode_application(json.dumps(document).encode(), "test")


def chart(name, values=None, dependencies=None, at="", version="1.0.0"):
    metadata = {"apiVersion": "v2", "name": name, "version": version}
    if dependencies is not None:
        metadata["dependencies"] = [{"version": "1.0.0", **dependency} for dependency in dependencies]
    files = {"Chart.yaml": json.dumps(metadata), "values.yaml": values}
    return {at + path: text for path, text in files.items() if text is not None}


def subchart(name, values=None, dependencies=None, at="", **more):
    return chart(name, values, dependencies, f"{at}charts/{name}/", **more)


def packed(name, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(f"{name}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def add_submodules(repository, commits):
    """Commit a submodule at each path, pinned to the given commit, and return the new commit."""
    header = "commit refs/heads/main\ncommitter Lab <lab@example.test> 1 +0000\ndata 0\nfrom refs/heads/main^0\n"
    links = "".join(f"M 160000 {commit} {path}\n" for path, commit in commits.items())
    repository.git("fast-import", "--quiet", stdin=(header + links).encode())
    return repository.git("rev-parse", "main")


def exactly(values):
    """A form in which true is not 1 and 1.0 is not 1."""
    return json.dumps(values, sort_keys=True, indent=1)
