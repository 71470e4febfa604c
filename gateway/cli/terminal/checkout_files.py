"""Reads the `--files` that lie in the checkout at the base and after the merge, so that their own edits count."""

import os
from collections.abc import Iterator
from pathlib import Path

from gateway.cli.terminal.checkout_copy import CheckoutCopy
from gateway.errors import InvalidSourceData, StartupError
from gateway.preview.declarations import Declaration, Key
from gateway.preview.previews import FileDeclarations
from gateway.render.inputs.paths import ChangedPaths
from gateway.settings import Settings
from gateway.sources.file_selection import may_be_manifest, select_files
from gateway.sources.files import WrittenApps, read_written_apps
from gateway.sources.git import Remote
from gateway.sources.git.records import Merge


def path_in_checkout(root: Path, given: str) -> str | None:
    path = Path(os.path.realpath(Path(given).expanduser()))
    return str(path.relative_to(root)) if path.is_relative_to(root) else None


class CheckoutFiles:
    """A `FileRoot`. A path that neither the base nor the revision has, such as an ignored one, is read as it is."""

    def __init__(self, copy: CheckoutCopy, settings: Settings, repo_url: str, commit: str) -> None:
        self.plane, self.repo_url = settings.plane_name or "files", repo_url
        self._copy, self._settings = copy, settings
        self.paths = {  # in the repository, by what the user gave
            given: path
            for given in settings.files
            if (path := path_in_checkout(copy.root, given))
            and (copy.has(copy.base_commit, path) or copy.has(commit, path))
        }
        self._known: dict[Merge, FileDeclarations] = {}

    def settings_at_base(self) -> Settings:
        """Return the settings for a plane of the files as the base has them, with all the apps that they create."""
        folder = self._export(self._copy.base_commit)
        files = tuple(map(str, self._files(folder))) or (os.devnull,)  # With no files, it would read a cluster.
        return self._settings.model_copy(update={"files": files, "files_exclude": self._globs(folder), "expand": True})

    async def declarations(self, remote: Remote, merge: Merge, changed: ChangedPaths) -> FileDeclarations:
        """Read both sides, once for all pages. That blocks the event loop, which serves only this command."""
        if merge not in self._known:
            self._known[merge] = self._compare(merge, changed)
        return self._known[merge]

    def _compare(self, merge: Merge, changed: ChangedPaths) -> FileDeclarations:
        old, new = self._read(merge.base), self._read(self._copy.merged_tree(merge.base, merge.head))
        before, after = self._decode(old), self._decode(new)
        edited_and_broken = sorted(new.broken_files.intersection(changed.paths))
        if edited_and_broken:
            before = {key: declaration for key, declaration in before.items() if key in after}
        reasons = [
            f"{path} cannot be read after the merge, so removed apps are not known" for path in edited_and_broken
        ]
        return FileDeclarations(before, after, reasons, new.projects)

    def _read(self, tree: str) -> WrittenApps:
        folder, settings = self._export(tree), self._settings
        try:
            written = read_written_apps(
                list(self._files(folder)),
                self.plane,
                exclude=self._globs(folder),
                argocd_groups=settings.argocd_group,
                argocd_namespace=settings.argocd_namespace,
            )
        except StartupError as error:
            raise InvalidSourceData(f"after the merge: {str(error).replace(f'{folder}/', '')}") from None
        return written._replace(broken_files={path.removeprefix(f"{folder}/") for path in written.broken_files})

    def _decode(self, written: WrittenApps) -> dict[Key, Declaration]:
        decoded = (Declaration.decode(each, self.plane, self._settings.argocd_namespace) for each in written.manifests)
        return {declaration.key: declaration for declaration in decoded}

    def _export(self, tree: str) -> Path:
        return self._copy.export(tree, lambda path: may_be_manifest(Path(path)) or path in self.paths.values())

    def _files(self, folder: Path) -> Iterator[Path]:
        for given in self._settings.files:
            if given not in self.paths:
                yield Path(given).expanduser()
            elif _has_manifests(path := folder / self.paths[given], self._globs(folder)):
                yield path

    def _globs(self, folder: Path) -> tuple[str, ...]:
        """Return `--files-exclude`, with each glob that may start at the current folder also moved to the export."""
        globs = self._settings.files_exclude
        moved = (path_in_checkout(self._copy.root, glob) for glob in globs if "/" in glob.rstrip("/"))
        return (*globs, *(f"{folder}/{path}" for path in moved if path))


def _has_manifests(path: Path, exclude: tuple[str, ...]) -> bool:
    """Tell whether there is anything to read. A pull request may add a folder's first file, or remove its last."""
    try:
        return path.exists() and bool(select_files([path], exclude).manifests)
    except StartupError:
        select_files([], exclude)  # It raises again if a glob was at fault.
        return False
