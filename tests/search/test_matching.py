"""The comparisons of versions, repository addresses and paths that the search filters rest on."""

from itertools import product
from random import Random

import pytest

from gateway.formats.git_hosts import repository_key
from gateway.formats.semver import in_range, tag_in_range
from gateway.render.inputs.paths import ChangedPaths, FolderInput, InputPaths, enclosing_folders


@pytest.mark.parametrize(
    ("constraint", "tag", "expected"),
    [
        ("<2.17", "2.9.0", True),
        ("<2.17", "v2.17.0", False),
        ("<2.17", "2.16.1-alpine", True),
        ("<2.17", "2.17.0-rc1", None),
        ("<2.17", "2.16", True),
        ("<2.17.1", "2.17", None),
        ("<2.17", "2", None),
        ("<2.17", "3", False),
        ("<2.17", "1234567", None),
        ("<2.17", "main", None),
    ],
)
def test_a_tag_in_a_range(constraint, tag, expected):
    assert tag_in_range(constraint, tag) is expected


def test_a_short_tag_is_decided_only_if_every_version_that_it_may_stand_for_agrees():
    random = Random(0)

    def numbers(most):
        return ".".join(str(random.randrange(3)) for _ in range(random.randint(1, most)))

    for _ in range(500):
        terms = [random.choice(["<", "<=", ">", ">=", "=", "!=", "~", "^"]) + numbers(3) for _ in range(2)]
        constraint, tag = random.choice([" ", " || "]).join(terms), numbers(3)
        versions = (".".join((tag, *rest)) for rest in product("0123", repeat=2 - tag.count(".")))
        results = {in_range(constraint, version) for version in versions}
        assert tag_in_range(constraint, tag) is (results.pop() if len(results) == 1 else None), (constraint, tag)


def test_every_spelling_of_a_repository_has_one_key():
    repositories = [
        [
            *("https://github.com/Org/Repo", "https://user:token@github.com/org/repo.git/", " github.com/org/repo\n"),
            *("git@github.com:org/repo.git", "ssh://git@ssh.github.com:443/org/repo", "git://github.com/org/repo"),
        ],
        ["https://github.com/org/repo2"],
        ["https://gitlab.com/org/repo"],
        ["https://code.example.test/scm/ops/cfg.git", "ssh://git@code.example.test:7999/ops/cfg.git"],
        [
            "https://org@dev.azure.com/org/My%20Project/_git/cfg",
            "git@ssh.dev.azure.com:v3/org/My%20Project/cfg",
            "https://org.visualstudio.com/DefaultCollection/My%20Project/_git/cfg",
        ],
    ]
    keys = [set(map(repository_key, spellings)) for spellings in repositories]
    assert [len(each) for each in keys] == [1] * len(repositories)
    assert len(set.union(*keys)) == len(repositories)


def touches(inputs, path):
    """Say it path by path: the path holds an input or lies within one, or a folder selects it."""

    def is_within(inner, outer):
        return not outer or f"{inner}/".startswith(f"{outer}/")

    def is_selected(folder):
        return is_within(path, folder.path) and folder.selects(path.removeprefix(folder.path).lstrip("/"))

    holds_one = any(is_within(root, path) for root in inputs.roots)
    return holds_one or any(is_within(path, whole) for whole in inputs.whole) or any(map(is_selected, inputs.folders))


def test_a_set_of_paths_touches_what_one_of_them_does():
    random, outcomes = Random(0), set()

    def paths(most):
        return tuple(
            sorted({"/".join(random.choices("abc", k=random.choice([0, *[1, 2, 3, 4] * 5]))) for _ in range(most)})
        )

    for _ in range(3_000):
        folders = tuple(FolderInput(path, lambda name: name.endswith("a")) for path in paths(random.randrange(3)))
        whole = paths(random.randrange(3))
        inputs = InputPaths(None, "", whole, folders, enclosing_folders(whole, folders))
        changed = paths(2)
        expected = any(touches(inputs, path) for path in changed)
        assert ChangedPaths(changed).touches(inputs) == expected, (inputs, changed)
        assert ChangedPaths(changed).touching(inputs) == {path for path in changed if touches(inputs, path)}
        outcomes.add(expected)
    assert outcomes == {True, False}


def test_the_paths_that_touch_one_app_are_found_without_testing_those_of_the_others():
    tested = []
    folders = (FolderInput("apps/7", lambda name: tested.append(name) or True),)
    inputs = InputPaths(None, "", (), folders, enclosing_folders((), folders))
    changed = ChangedPaths(f"apps/{number}/app.yaml" for number in range(1000))
    assert changed.touching(inputs) == {"apps/7/app.yaml"}
    assert tested == ["app.yaml"]
