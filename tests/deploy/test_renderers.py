"""The image and `make demo` have the renderers that the tests run."""

import re
import sys
from pathlib import Path

import pytest

from gateway.render.helm.program import Helms
from gateway.render.kustomize.program import Kustomize
from tests.lab import demo_path, tools

DOCKERFILE = Path(__file__).parents[2] / "deploy/Dockerfile"


def test_the_image_has_the_renderers_of_the_tests():
    dockerfile = DOCKERFILE.read_text()
    installed = re.search(r"for package in (.*);", dockerfile)[1].split()
    for name, (package,) in demo_path.RENDERERS.items():
        assert package in installed
        assert f"/opt/{package.replace('=', '-')}/bin/{name.rstrip('34')} /usr/local/bin/{name}\n" in dockerfile
    assert "'.[jsonnet," in dockerfile


@pytest.mark.slow
def test_the_gateway_finds_the_renderers_of_the_demo(tmp_path, monkeypatch, capsys):
    for _ in range(2):  # The second run finds the links of the first.
        demo_path.install_renderers(tmp_path / "demo")
    monkeypatch.setenv("PATH", str(tmp_path / "demo"))
    assert (set(Helms.find().by_major_version()), Kustomize.find().version) == ({3, 4}, "5.8.1")
    assert capsys.readouterr().err == ""


@pytest.mark.slow
def test_the_demo_says_what_could_not_be_installed(tmp_path, monkeypatch, capsys):
    install = tools._installed.__wrapped__
    monkeypatch.setattr(tools, "_installed", lambda *packages, **how: install(*packages, folder=tmp_path, **how))
    monkeypatch.setitem(sys.modules, "rattler", None)
    demo_path.install_renderers(tmp_path / "demo")
    missing = re.findall(r"(\w+) could not be installed: .*rattler", capsys.readouterr().err)
    assert missing == ["helm3", "helm4", "kustomize"]
