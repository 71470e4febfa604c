"""A bundled fleet with its own git history."""

from pathlib import Path


def write_demo(folder: Path) -> tuple[list[Path], dict[str, Path]]:
    """Returns the manifests to read, and the local repository that stands for each remote."""
    raise NotImplementedError
