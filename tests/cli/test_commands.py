"""The commands: in this process, except where the process itself matters."""

import json
import os
import pty
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from gateway.cli import main as cli
from tests.http.wire import COUNT, FILTERED, first_error, write_fleet
from tests.lab.oidc import LoopbackServer
from tests.lab.processes import LOOPBACK
from tests.running import COMMAND, run_command


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return ("--files", write_fleet(tmp_path_factory.mktemp("fleet"), 4))


def kubeconfig(folder, server):
    path = folder / "kubeconfig"
    config = {
        "current-context": "prod",
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "u", "user": {"token": "none"}}],
        "contexts": [{"name": "prod", "context": {"cluster": "c", "user": "u"}}],
    }
    path.write_text(json.dumps(config))
    return path


def assert_one_line(result, *words):
    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert all(word in line for word in words), line


def test_query_prints_the_reply(files):
    result = run_command("query", *files, FILTERED, "--variables", '{"where": {"project": ["org-00"]}}')
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"data": {"gitOpsApps": {"totalCount": 2}}})


def test_query_reads_standard_input_as_editors_save_it(files):
    document = f"\ufeffquery A {{ __typename }}\r\nquery B {COUNT}\r\n".encode()
    result = run_command("query", *files, "-", "--operation-name=B", input=document)
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"data": {"gitOpsApps": {"totalCount": 4}}})


@pytest.mark.parametrize(
    ("words", "code", "named"),
    [
        (["{"], "BAD_USER_INPUT", "Syntax"),
        (['{ gitOpsApps(first: "\udcff") { stale } }'], "BAD_USER_INPUT", "Int"),
        (["{ gitOpsApp { name } }"], "BAD_USER_INPUT", "id or name"),
        ([COUNT, "--variables", "[1"], "BAD_USER_INPUT", "--variables"),
        ([COUNT, "--max-depth=1"], "LIMIT_EXCEEDED", "max-depth"),
    ],
)
def test_query_exits_with_1_when_the_reply_has_errors(files, words, code, named):
    result = run_command("query", *files, *words)
    given, message = first_error(json.loads(result.stdout))
    assert (result.exit_code, given) == (1, code)
    assert named in message


def test_schema_prints_the_published_file():
    assert CliRunner().invoke(cli.main, ["schema"]).stdout == (Path(__file__).parents[2] / "schema.graphql").read_text()


def test_flags_beat_variables_which_beat_the_file(files, tmp_path):
    def plane(*words, **environment):
        result = run_command("query", "{ gitOpsPlanes { name } }", *words, env=environment)
        return json.loads(result.stdout)["data"]["gitOpsPlanes"][0]["name"]

    config = tmp_path / "gateway.yaml"
    config.write_text(f"plane-name: file\nfiles: [{files[1]}]\n")
    assert plane(GATEWAY_CONFIG=str(config)) == "file"
    assert plane("--config", config, GATEWAY_PLANE_NAME="variable") == "variable"
    assert plane("--config", config, "--plane-name=flag", GATEWAY_PLANE_NAME="variable") == "flag"


def test_a_flag_switches_off_what_a_variable_switched_on(files):
    words, environment = ("query", *files, COUNT), {"GATEWAY_DEMO": "true"}
    assert_one_line(run_command(*words, env=environment), "different sources")
    assert run_command(*words, "--no-demo", env=environment).exit_code == 0


@pytest.mark.parametrize("command", [("serve", "--port=0"), ("query", COUNT), ("doctor",)])
def test_no_kubeconfig(tmp_path, command):
    nowhere = {"KUBECONFIG": str(tmp_path / "absent"), "HOME": str(tmp_path), "KUBERNETES_SERVICE_HOST": None}
    assert_one_line(run_command(*command, env=nowhere), "kubeconfig", "--demo")


def test_an_unknown_context_is_answered_with_the_known_ones(tmp_path):
    path = kubeconfig(tmp_path, f"http://{LOOPBACK}:1")
    assert_one_line(run_command("serve", "--port=0", "--kubeconfig", path, "--context=staging"), "staging", "prod")


def test_a_busy_port(files):
    with socket.create_server((LOOPBACK, 0)) as holder:
        port = holder.getsockname()[1]
        assert_one_line(run_command("serve", *files, "--port", port), f"port {port}", "--port")


def test_a_broken_file_is_named_with_its_line(tmp_path):
    (broken := tmp_path / "apps.yaml").write_text("kind: Application\nmetadata:\n  name: a: b\n")
    assert_one_line(run_command("serve", "--port=0", "--files", broken), "apps.yaml", "3")
    assert_one_line(run_command("serve", "--port=0", "--files", tmp_path / "absent.yaml"), "absent.yaml")


@pytest.mark.parametrize(
    ("word", "named"),
    [
        ("--host=0.0.0.0", "--no-auth"),
        ("--max-depth=0", "--max-depth"),
        ("--git-mirror=nothing", "URL=DIR"),
        ("--secret-key-pattern=(", "--secret-key-pattern"),
        ("--config=absent.yaml", "absent.yaml"),
    ],
)
def test_a_bad_flag(files, word, named):
    assert_one_line(run_command("serve", "--port=0", *files, word), named)


@pytest.mark.slow
def test_a_long_first_list_shows_progress_on_a_terminal_and_ctrl_c_ends_it_cleanly(tmp_path):
    class Silent(LoopbackServer):
        def answer(self, *_):
            self.closing.wait(120)

    screen, terminal = pty.openpty()
    with Silent() as server, os.fdopen(screen, "rb", buffering=0) as shown:
        words = [*COMMAND, "serve", "--port=0", "--kubeconfig", kubeconfig(tmp_path, server.url)]
        process = subprocess.Popen(words, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"})
        os.close(terminal)
        try:
            text = b""
            while b"Listing prod: 0 objects" not in text:
                text += shown.read(4096)
            process.send_signal(signal.SIGINT)
            with suppress(OSError):  # how a terminal says that it has closed
                while more := shown.read(4096):
                    text += more
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert b"Traceback" not in text
    assert b"\x1b[?25l" not in text, "the cursor is hidden"
    assert text.rindex(b"\x1b[K") > text.rindex(b"Listing"), "the line is left on the screen"
