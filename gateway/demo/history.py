"""Writes the demo's git repository. Ages are in minutes before now."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from gateway.errors import StartupError

REMOTE = "https://git.example.test/platform/deploy.git"
HOUR, DAY = 60, 24 * 60


class Commit(NamedTuple):
    age: int
    author: str
    message: str
    files: Mapping[str, Any]  # each is written as YAML, or deleted if None
    branch: str = "main"
    base: str = "main"  # the branch that `branch` is cut from, if this is its first commit


@dataclass(frozen=True)
class Past:
    now: int
    branches: Mapping[str, list[tuple[int, str]]]  # the age and id of each commit in a branch's history, newest first

    def time(self, age: float) -> str:
        return datetime.fromtimestamp(self.now - age * 60, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def head(self, age: float = 0, branch: str = "main") -> str:
        """Return the commit that the branch pointed to at that age."""
        return next(commit for made, commit in self.branches[branch] if made >= age)


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"


def file_text(content: object) -> str:
    """Return a text as it is, and anything else as YAML."""
    return content if isinstance(content, str) else yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False)


def _import_text(commit: Commit, mark: int, parent_mark: int | None, now: int) -> str:
    who = f"{commit.author} <{commit.author.lower().replace(' ', '-')}@example.test>"
    files = "".join(
        f"M 100644 inline {path}\n{_data(file_text(content))}" if content is not None else f"D {path}\n"
        for path, content in commit.files.items()
    )
    header = f"commit refs/heads/{commit.branch}\nmark :{mark}\ncommitter {who} {now - commit.age * 60} +0000\n"
    parent = f"from :{parent_mark}\n" if parent_mark else ""
    return f"{header}{_data(commit.message)}{parent}{files}\nget-mark :{mark}\n"


def _git(*arguments: str | Path, stdin: str = "") -> str:
    # The user's GIT_DIR or configuration must not redirect or reshape this repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    try:
        done = subprocess.run(["git", *arguments], input=stdin.encode(), capture_output=True, env=environment)
    except OSError as error:
        raise StartupError(f"--demo needs the git program: {error.strerror}. Install git.") from None
    if done.returncode:
        raise StartupError(f"--demo: git could not write its history: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode()


def write_repository(folder: Path, commits: Iterable[Commit], now: int) -> Past:
    oldest_first = sorted(commits, key=lambda commit: -commit.age)
    stream = ""
    marks: dict[str, list[int]] = {}  # of each branch's commits, newest first
    for mark, commit in enumerate(oldest_first, 1):
        earlier = marks.get(commit.branch) or marks.get(commit.base, [])
        stream += _import_text(commit, mark, earlier[0] if earlier else None, now)
        marks[commit.branch] = [mark, *earlier]
    _git("init", "--quiet", "--bare", "--template=", "--initial-branch=main", folder)
    ids = _git("-C", folder, "fast-import", "--quiet", stdin=stream).split()
    made = dict(enumerate(zip((commit.age for commit in oldest_first), ids, strict=True), 1))
    return Past(now, {branch: [made[mark] for mark in own] for branch, own in marks.items()})
