"""Building the package, and running it away from the checkout."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from gateway.http.pages import NOT_BUNDLED
from tests.lab import tools
from tests.lab.node import ROOT, bundle_pages
from tests.queries import MAIN_QUERY
from tests.running import serving_command

pytestmark = pytest.mark.slow

STATIC = "gateway/http/static"


def run(*command, path=None, check=True, **variables):
    """`path` is the whole of PATH. By default it has the lab's npm."""
    environment = tools.environment() | variables | ({"PATH": str(path)} if path else {})
    done = subprocess.run(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert not (check and done.returncode), done.stdout
    return done


def build(source, folder, **options):
    command = ("build", "--wheel", "--no-build-isolation", "--python", sys.executable, "--out-dir", folder, source)
    return run(find_uv_bin(), *command, **options)


def install(requirement, folder):
    """Into a new virtual environment. Returns a gateway that serves the demo from it."""
    run(find_uv_bin(), "venv", "--python", sys.executable, folder / "venv")
    pinned = ("--constraint", ROOT / "constraints.txt")
    run(find_uv_bin(), "pip", "install", "--python", folder / "venv", *pinned, requirement)
    return serving_command("--demo", command=[folder / "venv/bin/gitops-gateway"], log=folder / "log", cwd=folder)


def page_of(gateway):
    assert gateway.data(MAIN_QUERY)["nodes"]
    return gateway.http.get("/graphql", headers={"Accept": "text/html"}).text


def check_bundled(gateway, folder):
    assets = re.findall(r'(?:src|href)="(.*?)"', page_of(gateway))
    assert "graphql/assets/app.js" in assets
    for asset in (*assets, "graphql/assets/graphql.worker.js"):
        assert gateway.http.get(f"/{asset}").status_code == 200, asset
    board = gateway.http.get("/", follow_redirects=True)
    assets = re.findall(r'(?:src|href)="(.*?)"', board.text)
    assert (board.url.path, "assets/app.js" in assets) == ("/board/", True)
    loaded_later = re.findall(r'import\("\./(.*?)"\)', gateway.http.get("/board/assets/app.js").text)
    assert any(name.startswith("oidc-") for name in loaded_later)
    for asset in (*assets, *(f"assets/{name}" for name in loaded_later)):
        assert gateway.http.get(f"/board/{asset}").status_code == 200, asset
    assert NOT_BUNDLED not in (folder / "log").read_text()


@pytest.fixture(autouse=True)
def no_python_path(monkeypatch):
    """A PYTHONPATH that names the checkout would make the installed command run that code, and not the wheel's."""
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture
def source(tmp_path):
    """A copy of the checkout that has never been built."""
    copy = tmp_path / "source"
    for name in ("gateway", "web"):
        shutil.copytree(
            ROOT / name, copy / name, ignore=shutil.ignore_patterns("static", "node_modules", "__pycache__")
        )
    for name in ("pyproject.toml", "hatch_build.py", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture
def built_source(source):
    bundle_pages()
    shutil.copytree(ROOT / STATIC, source / STATIC)
    return source


@pytest.fixture
def no_npm(tmp_path):
    (tmp_path / "bin").mkdir()
    return tmp_path / "bin"


@pytest.fixture
def failing_npm(no_npm):
    (no_npm / "npm").write_text("#!/bin/sh\necho 'the registry is down' >&2\nexit 7\n")
    (no_npm / "npm").chmod(0o755)
    return no_npm


def test_a_wheel_serves_the_demo_the_board_and_graphiql(built_source, failing_npm, tmp_path):
    build(built_source, tmp_path, path=failing_npm)  # nothing has changed, so npm is not needed
    shutil.rmtree(built_source)
    with install(*tmp_path.glob("*.whl"), tmp_path) as gateway:
        check_bundled(gateway, tmp_path)


def test_an_install_from_a_git_url_bundles_graphiql_and_serves_the_demo(tmp_path):
    assert run("git", "-C", ROOT, "ls-files", STATIC).stdout == ""
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    requirement = f"gitops-gateway @ git+{ROOT.as_uri()}@{commit}"
    with install(requirement, tmp_path) as gateway:
        check_bundled(gateway, tmp_path)


def test_without_npm_the_build_and_the_log_say_so_and_strawberrys_page_is_served(source, no_npm, tmp_path):
    assert "building without npm" in build(source, tmp_path, path=no_npm).stdout
    with install(*tmp_path.glob("*.whl"), tmp_path) as gateway:
        assert "Strawberry GraphiQL" in page_of(gateway)
        assert gateway.http.get("/graphql/assets/app.js").status_code == 404
        assert gateway.http.get("/").headers["Location"] == "graphql"
        board = gateway.http.get("/board/")
        assert (board.status_code, NOT_BUNDLED in board.text) == (404, True)
        assert gateway.http.get("/board/assets/app.js").status_code == 404
    assert NOT_BUNDLED in (tmp_path / "log").read_text()


def test_a_failing_npm_fails_the_build_until_the_user_opts_out(built_source, failing_npm, tmp_path):
    (built_source / "web/graphiql/examples/7-new.graphql").write_text("{ __typename }")
    failed = build(built_source, tmp_path, path=failing_npm, check=False)
    assert failed.returncode
    assert all(part in failed.stdout for part in ("the registry is down", "status 7", "GITOPS_GATEWAY_NO_NPM=1"))
    assert not list(tmp_path.glob("*.whl"))

    build(built_source, tmp_path, path=failing_npm, GITOPS_GATEWAY_NO_NPM="1")
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        assert not [name for name in wheel.namelist() if name.startswith(STATIC)]  # they are out of date


def test_an_editable_install_runs_npm_too(source, failing_npm, tmp_path):
    command = ("pip", "install", "--no-deps", "--no-build-isolation", "--python", sys.executable)
    done = run(find_uv_bin(), *command, "--target", tmp_path / "site", "-e", source, path=failing_npm, check=False)
    assert "the registry is down" in done.stdout


@pytest.mark.parametrize("project", ["web", "deploy/federation", "tests/node"])
def test_a_lock_file_names_no_url(project):
    assert "://" not in (ROOT / project / "package-lock.json").read_text()
