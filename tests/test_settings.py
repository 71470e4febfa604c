"""Flags, variables and the config file, and the pages that list them."""

import codecs
import os
import re
from pathlib import Path

import pytest

from docs.settings_page import PAGE, page_text
from gateway.errors import StartupError
from gateway.settings import Settings, flag, load_settings

CONFIG = "# ours\n---\nport: 9000\nmax-depth: 5\nallow_writes: yes\nhost:\nnamespace:\n  - a\n  - 2024\n"


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in os.environ:
        if name.startswith("GATEWAY_"):
            monkeypatch.delenv(name)


@pytest.fixture
def config(tmp_path):
    def write(content):
        path = tmp_path / "gateway.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def test_a_flag_beats_a_variable_which_beats_the_file(config, monkeypatch):
    for name, value in {"PORT": "9001", "NAMESPACE": "c", "MAX_DEPTH": ""}.items():
        monkeypatch.setenv(f"GATEWAY_{name}", value)
    assert load_settings({}, config(CONFIG)).port == 9001
    settings = load_settings({"port": "9002"}, config(CONFIG))
    assert (settings.port, settings.namespace, settings.max_depth) == (9002, ("c",), 5)


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_file_is_read_as_editors_save_it(config, start, newline):
    settings = load_settings({}, config(start + CONFIG.replace("\n", newline).encode()))
    given = {"port": 9000, "max_depth": 5, "allow_writes": True, "namespace": ("a", "2024")}
    assert settings.model_dump(exclude_defaults=True) == given


def test_an_empty_file_changes_nothing(config):
    assert load_settings({}, config("# nothing yet\n")).model_dump(exclude_defaults=True) == {}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("namespace", "a, b,", ("a", "b")),
        ("context", '["a,b", "c"]', ("a,b", "c")),
        ("git_allow", "https://h/{a,b}/*,ssh://h/*", ("https://h/{a,b}/*", "ssh://h/*")),
        ("secret_key_pattern", "pin{1,3}|a,b", ("pin{1,3}|a,b",)),
        ("secret_key_pattern", "[Pp]in", ("[Pp]in",)),
        ("reference_key_pattern", '["a{1,2}", "b"]', ("a{1,2}", "b")),
    ],
)
def test_several_values_in_one_text(config, monkeypatch, name, text, expected):
    assert getattr(load_settings({}, config(f"{name}: '{text}'")), name) == expected
    monkeypatch.setenv(f"GATEWAY_{name.upper()}", text)
    assert getattr(load_settings({}), name) == expected


def test_a_path_may_start_at_home(config):
    assert load_settings({}, config("kubeconfig: ~/k")).kubeconfig == Path.home() / "k"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("prot: 1", "gateway.yaml has no setting 'prot'"),
        ("1: 1", "has no setting '1'"),
        ("port: many", r"^port in .*gateway.yaml: .*integer"),
        ("- port", "must hold one map"),
        ("port: 1\n---\nport: 2", "must hold one map"),
        ("a: 1\nport: [", r"gateway.yaml.*\d"),
        ("max-operation-seconds: inf", "finite"),
        ("context: '[\"a\"'", "JSON list"),
        ("cors-origin: portal.example.test", "expected an origin"),
        ("demo: true\nfiles: a", "--files and --demo are different sources"),
        ("oidc-issuer: https://issuer.example.test", "--oidc-audience"),
        ("oidc-client-id: board", "--oidc-issuer"),
        ("oidc-scope: groups", "--oidc-client-id"),
        ("no-auth: true\nkubernetes-auth: true", "contradicts"),
        ("demo: true\nkubernetes-auth: true", "needs a cluster"),
        ("palette-url: https://palette.example.test", "needs a key"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_cause(config, content, message):
    with pytest.raises(StartupError, match=message) as refused:
        load_settings({}, config(content))
    assert "\n" not in str(refused.value)


def test_a_bad_value_is_blamed_on_where_it_came_from(monkeypatch):
    monkeypatch.setenv("GATEWAY_PORT", "tcp://10.0.0.1:80")  # as Kubernetes sets it for a Service named gateway
    with pytest.raises(StartupError, match=r"^GATEWAY_PORT: "):
        load_settings({})
    with pytest.raises(StartupError, match=r"^--port: "):
        load_settings({"port": "70000"})


def test_the_palette_key_is_never_shown(monkeypatch):
    monkeypatch.setenv("GATEWAY_PALETTE_KEY", "the-key")
    settings = load_settings({})
    assert settings.palette_key.get_secret_value() == "the-key"
    assert "the-key" not in repr(settings)


def test_the_settings_page_is_current():
    assert PAGE.read_text() == page_text(), "run `make settings`"


def documented(heading):
    text = PAGE.read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"^\| `(--[a-z-]+)[^`]*`…? \| (.*?) ?\|", text, re.MULTILINE))


def written(default):
    if isinstance(default, bool):
        return "on" if default else "off"
    return f"{default:,.12g}" if isinstance(default, int | float) else f"`{default}`"


def test_the_table_of_limits_is_equal_to_the_defaults():
    limits = {name: field for name, field in Settings.model_fields.items() if name.startswith("max_")}
    assert documented("Limits") == {flag(name): written(field.default) for name, field in limits.items()}


def test_every_other_setting_is_documented_with_its_default():
    rows, fields = documented("Sources") | documented("Server"), Settings.model_fields
    others = {flag(name): field.default for name, field in fields.items() if not name.startswith("max_")}
    del others["--palette-key"]  # a variable, never a flag
    assert rows.keys() == others.keys()
    simple = {name: written(default) for name, default in others.items() if isinstance(default, int | float | str)}
    assert {name: rows[name] for name in simple} == simple | {"--port": str(others["--port"])}
