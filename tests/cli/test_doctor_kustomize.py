"""`doctor` says which kustomize is used, or how to get one."""

import json
import shutil

import pytest

from tests.cli.doctor import doctor, said
from tests.lab import tools
from tests.subscriptions.objects import app


@pytest.fixture
def check(tmp_path, monkeypatch):
    def run(source_type, *programs):
        folder = tmp_path / "bin"
        folder.mkdir()
        for name, target in (("git", shutil.which("git")), *programs):
            (folder / name).symlink_to(target)
        monkeypatch.setenv("PATH", str(folder))
        (tmp_path / "app.json").write_text(json.dumps(app("web", commit="a" * 40, sourceType=source_type)))
        _, checks = doctor("--files", tmp_path / "app.json", "--git-allow", "https://nothing.example.test/*")
        return said(checks, "kustomize")

    return run


@pytest.mark.slow
def test_the_version_is_named(check):
    level, text = check("Kustomize", ("kustomize", tools.kustomize()))
    assert (level, text.partition(",")[0]) == ("ok", "kustomize: 5.8.1")


@pytest.mark.parametrize(("source_type", "expected"), [("Kustomize", "warning"), ("Helm", "ok")])
def test_a_missing_program_is_a_warning_only_if_an_app_needs_it(check, source_type, expected):
    level, text = check(source_type)
    assert level == expected
    assert "put kustomize or kubectl on the PATH" in text


def test_a_program_that_does_not_run_is_a_warning(check):
    level, text = check("Helm", ("kustomize", shutil.which("false")))
    assert level == "warning"
    assert "does not tell its version" in text
