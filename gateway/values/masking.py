"""Hides the credentials in values, and keeps their shape."""

import base64
import re
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache
from typing import Any

from gateway.formats.globs import regex

MASK = "***"

# Regular expressions, searched for in a key and in its words joined by `_`: apiKey and API-KEY are both api_key.
DEFAULT_SECRET_KEYS: tuple[str, ...] = (
    r"pass_?(word|wd|phrase)|(^|_)(pass|pwd|pw)[0-9]*$|(db|key|require|store)pass$|(bind|root)pw$",
    r"token[0-9]*(_|$)|(^|(api|auth|access)_)tokens$",
    r"secret(s|key)?[0-9]*(_|$)",
    r"credential|(^|_)creds$",
    r"(api|app|access|account|admin|auth|client|crypt(ion)?|fernet|hmac|jwt|licen[cs]e|master)_?keys?(_|$)",
    r"(priv(ate)?|root|session|shared|signing|ssh|ssl|tls|unseal)_?keys?(_|$)",
    r"(deploy|gossip|integration|routing|service|write)_?key$",
    r"(?-i:[A-Z0-9]_KEY$)",  # STRIPE_KEY: in capitals it is a variable, not a chart's topologyKey
    r"(^|_)(authorization|dsn|connection_?string|docker_?config_?json|kube_?config|pat|psk|salt|sig)$",
    r"(basic|master)_?auth$|^auths$|erlang_?cookie$|secure_?json_?data$|service_?account_?json$|^string_?data$",
    r"(webhook|slack_api)_?url$",
)
# These win over the patterns above: they say where a credential is kept, or how it is used.
DEFAULT_REFERENCE_KEYS: tuple[str, ...] = (
    r"(^|_)existing_?(.*secret|.*key$)",
    r"(secret|_)(name|ref|reference|namespace)s?$",
    r"_(file|path|dir|arn|store|class|provider|selector)$",
    r"(pull|env_from|extra_env_vars)_?secrets?$|(^|_)(tls|certificates?)_secret$",
    r"(password|token)_(secret_)?key$|(^|_)(public|partition)_key$",
    r"(token|secrets?|password)_(url|uri|endpoint|type|policy|annotations|labels)$",
    r"(token|secrets?|password)_(m(in|ax)_)?(ttl|length|limit|lifespan|lifetime|expiry|expiration)(_seconds)?$",
    r"^(image|resources|replicas|replica_count)$",  # of a component with a name such as sealed-secrets
)

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[^A-Za-z0-9]+")
# To the URL's last `@`, because passwords often hold an unescaped `@` or `/`.
_URL_USER = re.compile(r"(?<=://)([^/\s:\"]{0,256})(:(?:(?!://)[^\s\"]){0,2048})?@(?![^/\s\",]{0,256}@)")
_PORT_AND_PATH = re.compile(r":[0-9]*[/?#]")
_TOKEN_LIKE = re.compile(r"[\w-]{20,}")
_SETTING = re.compile(r"(?<![\w.-])([\w.-]{2,100}+)(?:[\"']?[ \t]*+=[ \t]*+|[\"']:[ \t]*+|:[ \t]++)")
_SETTING_VALUE = re.compile(r"\"(?:[^\"\\\n]|\\.)*+\"|'[^'\n]*+'|[^\r\n]+")
_QUERY_VALUE = re.compile(r"[^\s&;]+")
_BLOCK_START = re.compile(r"[|>][-+0-9]*\s*|[\[{]\s*")
_SECTION = re.compile(r"(?<![\w.-])(?:([\w.-]{2,100}+):|name: *+[\"']?([\w.-]{2,100}+)[\"']?(?=\s++value:))[ \r]*+\n")
_FLAG = re.compile(
    r"(?<![\w.-])((--[\w.-]{2,100}+|requirepass|masterauth) ++)(?![-=:])(?:\"[^\"\n]{0,256}\"|'[^'\n]{0,256}'|\S+)"
)
# Credentials known by their own form: what follows a chat webhook's host, and the password in a Go MySQL address.
_WEBHOOK = re.compile(
    r"(://(?:hooks\.slack\.com|discord(?:app)?\.com/api/webhooks|[\w-]{1,63}\.webhook\.office\.com)/)[^\s\"']+"
)
_MYSQL_PASSWORD = re.compile(r"(?<!\S)([^\s:]++:)(?!//)\S+(?=@(?:tcp|unix)\()")
_BASE64_PEM = re.compile(r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{34}")  # the first 36 bytes, which say what it holds
_SECRET_MANIFEST = re.compile(r"^[ -]*+kind: *+[\"']?Secret[\"']?\s*?$", re.MULTILINE)
_PAIR_NAMES = ("name", "key")
_PAYLOADS = ("data", "stringData")
_DEPEND_ON_SIBLINGS = ("value", "key", "data", "stringdata")


class _KeyClass(Enum):
    PLAIN = 0
    SECRET = 1
    REFERENCE = 2


class Masker:
    """Booleans, nulls and empty strings hold no credential, so they are always shown."""

    def __init__(
        self, secret_keys: Iterable[str] = DEFAULT_SECRET_KEYS, reference_keys: Iterable[str] = DEFAULT_REFERENCE_KEYS
    ) -> None:
        self._secret_keys = [regex(f"(?i){pattern}") for pattern in secret_keys]
        self._reference_keys = [regex(f"(?i){pattern}") for pattern in reference_keys]
        self._verdict = lru_cache(maxsize=16_384)(self._classify_key)

    def mask(self, value: Any) -> Any:
        """`value` is never changed. Each part of it that holds no credential is returned as the same object."""
        return self._mask(value, False)

    def mask_like(self, value: Any, model: Any, masked_model: Any) -> Any:
        """As `mask`, taking from `masked_model` whatever `value` shares with `model`."""
        return self._mask(value, False, model, masked_model)

    def _classify_key(self, key: str) -> _KeyClass:
        """A dotted key is judged as the nested keys it stands for, then as one name: tls.key, api.key."""
        if "." not in key:
            return self._judge_name(key)
        parts = [part for part in key.split(".") if not part.isdigit()]
        if not parts or parts[-1] in ("name", "enabled"):
            return _KeyClass.PLAIN
        verdicts = (self._judge_name(name) for name in (parts[-1], *reversed(parts[:-1]), key))
        return next((verdict for verdict in verdicts if verdict is not _KeyClass.PLAIN), _KeyClass.PLAIN)

    def _judge_name(self, name: str) -> _KeyClass:
        words = _WORD_BREAK.sub("_", name).strip("_").lower()
        spellings = (words, name.encode(errors="replace").decode())
        for verdict, patterns in ((_KeyClass.REFERENCE, self._reference_keys), (_KeyClass.SECRET, self._secret_keys)):
            if any(matches(spelling) for matches in patterns for spelling in spellings):
                return verdict
        return _KeyClass.PLAIN

    def _names_secret(self, name: Any) -> bool:
        return type(name) is str and len(name) <= 256 and self._verdict(name) is _KeyClass.SECRET

    def _mask(self, value: Any, secret: bool, model: Any = None, masked_model: Any = None) -> Any:
        kind = type(value)
        if kind is dict:
            return self._mask_map(value, secret, model if type(model) is dict else {}, masked_model)
        if kind is list or kind is tuple:
            return self._mask_list(value, secret)
        if value is None or kind is bool or value == "":
            return value
        if secret:
            return MASK
        return self._mask_text(value) if kind is str else value

    def _mask_map(self, values: dict[str, Any], secret: bool, model: dict[str, Any], masked_model: Any) -> Any:
        result = values
        for key, item in values.items():
            if key in _PAYLOADS and type(item) is dict and values.get("kind") == "Secret":
                masked = {name: self._mask(entry, True) for name, entry in item.items()}  # even one called tls_file
            elif key in model and key.rpartition(".")[2].lower() not in _DEPEND_ON_SIBLINGS:
                masked = masked_model[key]
                if item is not model[key]:
                    masked = self._mask(item, self._is_secret(key, values, secret), model[key], masked)
                elif masked is model[key]:
                    continue
            else:
                masked = self._mask(item, self._is_secret(key, values, secret))
            if masked is not item:
                if result is values:
                    result = dict(values)
                result[key] = masked
        return result

    def _is_secret(self, key: str, siblings: dict[str, Any], inside_secret: bool) -> bool:
        verdict = self._verdict(key)
        if key.endswith(("value", "Value")) and (last := key.rpartition(".")[2]) in ("value", "Value"):
            prefix = key[: -len(last)]
            names = (siblings.get(prefix + (name if last == "value" else name.title())) for name in _PAIR_NAMES)
            if any(map(self._names_secret, names)):
                return True
        elif (inside_secret or verdict is _KeyClass.SECRET) and (last := key.rpartition(".")[2]) in _PAIR_NAMES:
            # {name, key} under a secret's key points into a Secret. A `key` with no name may be the credential.
            prefix = key[: -len(last)]
            return last == "key" and prefix + "name" not in siblings and prefix + "secretName" not in siblings
        return inside_secret if verdict is _KeyClass.PLAIN else verdict is _KeyClass.SECRET

    def _mask_list(self, items: Any, secret: bool) -> Any:
        masked = []
        follows_flag = False  # as in ["--password", "hunter2"]
        for item in items:
            is_flag = type(item) is str and item.startswith("-")
            masked.append(self._mask(item, secret or (follows_flag and not is_flag)))
            follows_flag = is_flag and "=" not in item and self._names_secret(item)
        return items if all(new is old for new, old in zip(masked, items, strict=True)) else masked

    def _mask_text(self, text: str) -> str:
        if _holds_private_key(text) or ("data:" in text and _SECRET_MANIFEST.search(text)):
            return MASK
        if "\n" in text and any(self._names_secret(found[1] or found[2]) for found in _SECTION.finditer(text)):
            return MASK  # YAML within a string, with a credential on the lines below a key
        masked = _URL_USER.sub(_mask_url_user, text) if "@" in text else text
        if "@tcp(" in masked or "@unix(" in masked:
            masked = _MYSQL_PASSWORD.sub(rf"\1{MASK}", masked)
        if "hook" in masked:
            masked = _WEBHOOK.sub(rf"\1{MASK}", masked)
        if "=" in masked or ":" in masked:
            masked = self._mask_settings(masked)
        if " " in masked:
            masked = _FLAG.sub(self._mask_flag, masked)
        return text if masked == text else masked

    def _mask_flag(self, found: re.Match[str]) -> str:
        """A value after a space, as in a shell command or redis.conf."""
        return found[1] + MASK if self._names_secret(found[2]) else found[0]

    def _mask_settings(self, text: str) -> str:
        """Settings written inside a string: a query, a flag, NAME=value, or a whole configuration file."""
        parts, kept_from = [], 0
        for setting in _SETTING.finditer(text):
            if setting.start() < kept_from or not self._names_secret(setting[1]):
                continue
            in_query = text.endswith(("?", "&", ";"), 0, setting.start())
            if value := (_QUERY_VALUE if in_query else _SETTING_VALUE).match(text, setting.end()):
                if _BLOCK_START.fullmatch(value[0]):
                    return MASK  # the credential is on the lines that follow
                parts += [text[kept_from : setting.end()], MASK]
                kept_from = value.end()
        return "".join(parts) + text[kept_from:]


def _holds_private_key(text: str) -> bool:
    if "PRIVATE KEY" in text and "-----BEGIN" in text:
        return True
    return "LS0tLS1CRUdJTi" in text and any(b"PRIVATE" in base64.b64decode(pem) for pem in _BASE64_PEM.findall(text))


def _mask_url_user(found: re.Match[str]) -> str:
    user, password = found.groups()
    if password and _PORT_AND_PATH.match(password):
        return found[0]  # host:5000/image@sha256:...
    shown = MASK if _TOKEN_LIKE.fullmatch(user) and password in (None, ":", ":x-oauth-basic") else user
    return f"{shown}:{MASK}@" if password else f"{shown}@"
