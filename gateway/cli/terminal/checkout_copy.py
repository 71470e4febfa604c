"""Copies the checkout into a temporary repository, so that a preview can commit and merge without changing it."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from gateway.cli.terminal.failures import CommandError
from gateway.formats.git_hosts import repository_key

_USUAL_DEFAULT_BRANCHES = ("main", "master")
_SYMLINK_MODE, _FILE_MODES = "120000", ("100644", "100755")
# With these, git runs no hook or daemon, and writes no shared index into the checkout.
_HARMLESS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false")
_IDENTITY = ("-c", "user.name=Working tree", "-c", "user.email=working-tree@localhost")


class GitFailed(CommandError):
    """A git command on the checkout or its copy failed."""


def _git(*arguments: str | Path, environment: Mapping[str, str] = os.environ, stdin: str = "") -> str:
    command = ["git", *_HARMLESS, *arguments]
    try:
        done = subprocess.run(command, env=environment, input=os.fsencode(stdin), capture_output=True)
    except OSError as error:
        raise GitFailed(f"running git failed: {error.strerror}. Install git") from None
    if done.returncode:
        raise GitFailed(f"reading the checkout failed: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def _ask(*arguments: str) -> str | None:
    """Return what git says of the checkout, or None if it has no answer."""
    try:
        return _git(*arguments)
    except GitFailed:
        return None


def checkout_root() -> Path | None:
    root = _ask("rev-parse", "--show-toplevel")
    return Path(root).resolve() if root else None


def find_commit(revision: str, remote: str | None = None) -> str | None:
    """Resolve a revision in the checkout, or else as a branch of the remote."""
    names = [revision, f"refs/remotes/{remote}/{revision}"] if remote else [revision]
    commits = (_ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}") for name in names)
    return next(filter(None, commits), None)


def remote_named(url: str) -> str | None:
    """Return the name of the checkout's remote for a repository, preferably `origin`."""
    names = sorted((_ask("remote") or "").split(), key=lambda name: name != "origin")
    wanted = repository_key(url)
    return next((name for name in names if repository_key(_ask("config", f"remote.{name}.url") or "") == wanted), None)


def _refs_under(prefix: str) -> dict[str, str]:
    lines = _git("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
    return {name.removeprefix(prefix): target for name, _, target in (line.rpartition(" ") for line in lines)}


def _git_path(name: str) -> Path:
    return Path(_git("rev-parse", "--git-path", name)).resolve()


class CheckoutCopy:
    """A bare repository that borrows the checkout's objects. Its branches are the remote's, as last fetched.

    Argo CD reads the remote's branches, so a local one counts only if the remote has none of that name.
    """

    def __init__(self, root: Path, folder: Path, remote: str, base: str | None) -> None:
        self.root, self._folder, self.repository = root, folder, folder / "checkout.git"
        branches = _refs_under("refs/heads/") | _refs_under(f"refs/remotes/{remote}/")
        branches.pop("HEAD", None)
        default = _default_branch(remote, branches)
        self.base = _base_branch(base, remote, default, branches)
        self.base_commit = branches[self.base]

        object_format = _git("rev-parse", "--show-object-format")
        self._run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        (self.repository / "objects/info/alternates").write_bytes(bytes(_git_path("objects")) + b"\n")
        if (shallow := _git_path("shallow")).exists():
            shutil.copyfile(shallow, self.repository / "shallow")
        refs = {f"refs/heads/{name}": commit for name, commit in branches.items()}
        refs |= {f"refs/tags/{name}": target for name, target in _refs_under("refs/tags/").items()}
        if default is None:  # The gateway does not take the HEAD of a clone with such a ref for the default branch.
            refs[f"refs/remotes/origin/{self.base}"] = self.base_commit
        packed = "".join(f"{target} {name}\n" for name, target in refs.items())
        (self.repository / "packed-refs").write_bytes(os.fsencode(packed))
        self._run("symbolic-ref", "HEAD", f"refs/heads/{default or self.base}")

    def commit_working_tree(self) -> str:
        """Commit, in the copy, all that `git add --all` would add."""
        index = self._folder / "working-index"
        if (own_index := _git_path("index")).exists():
            shutil.copy2(own_index, index)  # With its time, from which git tells which files it must read again.
        redirected = os.environ | {"GIT_INDEX_FILE": str(index), "GIT_OBJECT_DIRECTORY": f"{self.repository}/objects"}
        _git("-c", f"lfs.storage={self._folder}/lfs", "add", "--all", environment=redirected)
        tree = _git("write-tree", environment=redirected)
        # While a merge is being resolved, the working tree already holds the other branch.
        parents = [f"-p{commit}" for commit in map(find_commit, ("HEAD", "MERGE_HEAD")) if commit]
        return self._run(*_IDENTITY, "commit-tree", *parents, "-m", "Uncommitted edits", tree)

    def has(self, commit: str, path: str) -> bool:
        return path == "." or bool(self._run("ls-tree", commit, "--", path))

    def merged_tree(self, base: str, head: str) -> str:
        return self._run("merge-tree", "--write-tree", base, head)

    def export_folder(self, tree: str) -> Path:
        return self._folder / tree

    def export(self, tree: str, is_wanted: Callable[[str], bool]) -> Path:
        """Write some files of a commit or tree into a folder, with the links that stay in it and their targets."""
        folder = self.export_folder(tree)
        if folder.exists():
            return folder
        folder.mkdir()
        in_folder = ("-C", str(folder), "--work-tree", str(folder))

        def write(paths: Iterable[str]) -> None:
            self._run(*in_folder, "checkout-index", "-z", "--stdin", stdin="".join(f"{path}\0" for path in paths))

        self._run(*in_folder, "read-tree", tree)
        entries = self._run(*in_folder, "ls-files", "--stage", "-z").split("\0")[:-1]
        modes = {entry.partition("\t")[2]: entry.partition(" ")[0] for entry in entries}
        links = [path for path, mode in modes.items() if mode == _SYMLINK_MODE]
        write(links)
        targets = {link: Path(os.path.realpath(folder / link)) for link in links}
        linked = set()
        for link, target in targets.items():
            if target.is_relative_to(folder):
                linked.add(str(target.relative_to(folder)))
            else:
                (folder / link).unlink()
        write(path for path, mode in modes.items() if mode in _FILE_MODES and (path in linked or is_wanted(path)))
        return folder

    def _run(self, *arguments: str, stdin: str = "") -> str:
        """Run git on the copy, without the user's settings, whose filters could fetch from the network."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1"}
        return _git("--git-dir", self.repository, *arguments, environment=environment, stdin=stdin)


def _default_branch(remote: str, branches: Mapping[str, str]) -> str | None:
    target = _ask("symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD") or ""
    if (recorded := target.removeprefix(f"refs/remotes/{remote}/")) in branches:
        return recorded
    usual = [name for name in _USUAL_DEFAULT_BRANCHES if name in branches]
    return usual[0] if len(usual) == 1 else None


def _base_branch(given: str | None, remote: str, default: str | None, branches: Mapping[str, str]) -> str:
    if given is None or given == "HEAD":
        if default is None:
            raise CommandError(
                f"the default branch is not known: give --base, or run `git remote set-head {remote} -a`"
            )
        return default
    for name in (given, given.removeprefix("refs/heads/"), given.removeprefix(f"{remote}/")):
        if name in branches:
            return name
    raise CommandError(f"--base: the checkout has no branch {given!r}; fetch it from {remote}")
