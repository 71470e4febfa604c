"""Decides from a key, and the keys above it, how likely its value is to be a credential.

Each pattern is searched for in a key and in its words joined by `_`, so apiKey and API-KEY are both api_key.
"""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

from gateway.formats.globs import regex
from gateway.values.masking.ordinary import is_ordinary, names_keys

# Keys that make everything at or below them suspect.
_CREDENTIAL_KEYS = (
    r"pass_?(word|wd|phrase|code)|(^|_)(pass|pwd|pw)[0-9]*$|(db|key|require|store)pass$|(bind|root)pw$",
    r"token[0-9]*(_|$)|(^|(api|auth|access)_)tokens$",
    r"secret(s|key)?[0-9]*(_|$)",
    r"credential|(^|_)creds$",
    r"(api|app|access|account|admin|auth|client|crypt(ion)?|fernet|hmac|jwt|licen[cs]e|master)_?keys?[0-9]*(_|$)",
    r"(priv(ate)?|root|session|shared|signing|ssh|ssl|tls|unseal)_?keys?(_|$)",
    r"(deploy|gossip|integration|routing|service|write)_?key$",
    r"(^|_)(authorization|dsn|connection_?string|docker_?config_?json|kube_?config|pat|psk|salt|sig)$",
    r"(basic|master)_?auth$|^auths$|erlang_?cookie$|secure_?json_?data$|service_?account_?json$|^string_?data$",
    r"(webhook|slack_api)_?url$",
)
# Keys that make their own text suspect, but not a map below them: `auth` is as often a section as a credential.
_CREDENTIAL_LEAF_KEYS = (
    r"[a-z0-9]_key[0-9]*$|[a-z0-9]_key_(data|base64|b64|pem|json|content|value)$",
    r"(^|_)(auth|bearer|jwt|(set_?)?cookies?|pepper|mnemonic|keytab|community|dockercfg)$|auth_(string|header)$",
    r"[a-z](pass|pwd)$",
)
DEFAULT_SECRET_KEYS: tuple[str, ...] = _CREDENTIAL_KEYS + _CREDENTIAL_LEAF_KEYS

# These win over the patterns above: they say where a credential is kept, or how it is used.
DEFAULT_REFERENCE_KEYS: tuple[str, ...] = (
    r"(^|_)existing_?(.*secret|.*key$)",
    r"(secret|_)(name|ref|reference|namespace)s?$",
    r"_(file|path|dir|arn|store|class|provider|selector)$",
    r"(pull|env_from|extra_env_vars)_?secrets?$|(^|_)(tls|ssl|ca|certs?|certificates?|from)_secret$",
    r"(?-i:[pP]assword(Secret)?Key$)|(^|_)(public|partition)_key$",  # in capitals it is a variable that holds a key
    r"(token|secrets?|password)_(url|uri|endpoint|type|policy|annotations|labels)$",
    r"(token|secrets?|password)_(m(in|ax)_)?(ttl|length|limit|lifespan|lifetime|expiry|expiration)(_seconds)?$",
    r"^(image|resources|replicas|replica_count)$",  # of a component with a name such as sealed-secrets
)

# The remaining patterns refine the built-in secret keys. They never apply to an operator's own pattern.
_LOOKALIKE = regex(
    r"(by|com|sur|over|under|encom|(proxy|fastcgi|uwsgi|scgi|grpc|memcached)_)pass$"
    r"|(^|_)(topology|cache|sort|range|row|lock|labels?|annotation|taint|toleration|node|selector|map|config|index"
    r"|time(stamp)?|message|log|level|tag|field|group|(user)?name|user|id|url|port|database|email|cert|crt|ca|pub"
    r"|foreign|idempotency|metadata|resource|project|tenant)_key$"
)
_SETTING = regex(
    r"(^|_)(enabled?|create|mode|type|kind|version|format|encoding|alg|algorithm|method|strategy|policy|backend|engine"
    r"|interval|timeout|ttl|duration|period|schedule|expiry|expiration|expires(_in)?|lifetime|lifespan|validity|age"
    r"|seconds|minutes|hours|days|ms|size|length|count|limit|attempts|retries|complexity|level|preset"
    r"|region|zone|registry|repository|tag|host(name)?|port|scheme|protocol|issuer|audiences?|scopes?|claim|role"
    r"|user(name)?|email|prefix|suffix|filename|directory|location|namespace|path|property|pub)$"
)
# A workload or a part of a pod. Its settings are judged on their own, whatever the name above them.
_COMPONENT = regex(
    r"(^|_)(operator|controller|manager|job|driver|injector|exporter|generator|image|settings)$|[a-z]_service$"
    r"|^(tolerations|affinity|node_selector|service_monitor|(pod_)?(annotations|labels)|rbac)$"
    r"|(security_context|_probe)$"
)
# A map that is about secrets and holds none of its own: a chart that handles them, or a part of a deployment.
_ABOUT_SECRETS = regex(
    r"^(external-secrets?|sealed-secrets|(kubernetes-)?secrets?-[a-z-]*(store|csi|webhook)[a-z-]*|onepassword)$"
    r"|^(helm|chart|syncPolicy|dataFrom|passwordSpec|annotations|labels)$"
)
# A map whose keys the user chooses, so that a key such as `registry` says nothing about its value.
_COLLECTION = regex(r"^(secrets|string_?data|secure_?json_?data)$|(^|_)(passwords|tokens|keys)$|secret_(data|env)")
_DOUBTFUL = regex(r"(^|_)(keys?[0-9]*|licen[cs]e|seed|signature|keystore|webhook|access|private)(_|$)")
_PUBLIC = regex(r"^checksum|(^|_)(checksum|digest|sha[0-9]*|fingerprint|id|uid|pub|public_?key|ca_?(bundle|data))$")
# Keys under which a long hexadecimal number is no credential.
_IDENTIFIER = regex(
    r"(^|_)(sha[0-9]*|md5|hash|checksum|digest|commit|revision|rev|ref|version|tag|image|[gu]?u?id)(e?s)?[0-9]*(_|$)"
    r"|(^|_)(sum|etag|fingerprint|thumbprint|serial|branch|build|release|name|suffix|path|address|tenant|zone)s?$"
)
_IDENTIFIERS = regex(r"(^|_)(checksum|digest|hashe|commit|revision|version|tag|image|id)s$")  # a map of them
_LOGIN = re.compile(
    r"(^|_)(login|logon|user(_?(name|info))?|(?<!service_)account|admin|basic|authentication)s?[0-9]*$"
).search

_LOOKALIKE_WORDS = re.compile(
    r"passwordless|(?<![a-z])(?:per_token|token_based|tokens?_(?:per|bucket))(?![a-z])", re.IGNORECASE
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[^A-Za-z0-9]+")
_DOMAIN_PREFIX = re.compile(r"[a-z0-9-]++(?:\.[a-z0-9-]++)++/")  # of a label or an annotation
_MAX_KEY_PARTS = 32


class Suspicion(IntEnum):
    """How little it takes for a value to be masked. `forms.is_credential` applies it."""

    PUBLIC = 0  # random by nature, such as a checksum
    IDENTIFIER = 1  # plain, but hexadecimal by nature, such as an image's tag
    PLAIN = 2
    OWNS_KEY = 3  # a map such as `tls`, which is plain apart from its `key`
    LOGIN = 4  # plain, but `a:b` is a user and a password
    DOUBTFUL = 5  # masked if it looks generated
    DOUBTFUL_LOGIN = 6  # both of the above, as for `credentials.user`
    LIKELY = 7  # masked unless it is a common option or a file's name
    SECRET = 8  # masked unless it is a placeholder; inherited by the keys below
    COLLECTED = 9  # in a map such as `secrets`, so masked whatever its own key; inherited by all but references
    CERTAIN = 10  # the same, but with no exception for ordinary settings: a Secret's data, or an operator's pattern


class KeyRules:
    """Applies the secret and reference patterns, and caches the result for each key."""

    def __init__(self, secret_keys: Iterable[str], reference_keys: Iterable[str], *, shows_settings: bool) -> None:
        self._shows_settings = shows_settings
        secret_keys, reference_keys = list(secret_keys), list(reference_keys)
        self._credential = _Patterns(each for each in secret_keys if each in _CREDENTIAL_KEYS)
        self._credential_leaf = _Patterns(each for each in secret_keys if each in _CREDENTIAL_LEAF_KEYS)
        self._custom_secret = _Patterns(each for each in secret_keys if each not in DEFAULT_SECRET_KEYS)
        self._reference = _Patterns(each for each in reference_keys if each in DEFAULT_REFERENCE_KEYS)
        self._custom_reference = _Patterns(each for each in reference_keys if each not in DEFAULT_REFERENCE_KEYS)
        self.suspicion = lru_cache(maxsize=16_384)(self._suspicion)

    def of_list_item(self, item: dict[str, object], suspicion: Suspicion) -> Suspicion:
        """Judge a map in a list. In `secrets: [{name, mountPath}]` the keys are the chart's, not the user's."""
        has_fixed_keys = self._shows_settings and suspicion is Suspicion.COLLECTED and "name" in item
        return Suspicion.SECRET if has_fixed_keys else suspicion

    def is_setting(self, key: str, value: object, suspicion: Suspicion) -> bool:
        """Tell whether a value is an ordinary setting after all, although its key is suspect."""
        if not self._shows_settings or not Suspicion.LOGIN <= suspicion < Suspicion.CERTAIN:
            return False
        if type(value) is dict:
            return key == "secretKeys" and names_keys(value)
        return is_ordinary(words_of(key), value, in_collection=suspicion is Suspicion.COLLECTED)

    def _suspicion(self, key: str, parent: Suspicion = Suspicion.PLAIN, is_map: bool = False) -> Suspicion:
        """Judge a key of a map that has the suspicion `parent`.

        A dotted key is judged as the nested keys that it stands for, and then as one name, such as `api.key`.
        """
        if "." not in key:
            return self._of_name(key, parent, is_map)
        domain = _DOMAIN_PREFIX.match(key)
        parts = [part for part in key[domain.end() if domain else 0 :].split(".") if not part.isdigit()]
        if len(parts) > _MAX_KEY_PARTS:
            return max(parent, self._of_name(key, parent, is_map))
        if not parts or parts[-1] in ("name", "enabled"):
            return parent if parent >= Suspicion.SECRET else Suspicion.IDENTIFIER
        for part in parts[:-1]:
            parent = self._of_name(part, parent, is_map=True)
        result = self._of_name(parts[-1], parent, is_map)
        spellings = _spellings(key)
        if self._custom_reference.match(spellings):
            return Suspicion.PUBLIC
        if self._custom_secret.match(spellings) and not self._reference.match(_spellings(parts[-1])):
            return Suspicion.CERTAIN
        if len(parts) > 1 and self._spans_parts(parts[-2], parts[-1]):
            return max(result, self._of_name(f"{parts[-2]}_{parts[-1]}", parent, is_map))
        return result

    def _spans_parts(self, first: str, second: str) -> bool:
        """Tell whether two parts name a credential only together, as in `connection.string`."""
        together = self._credential.match(_spellings(f"{first}_{second}"))
        return together and not self._credential.match(_spellings(first))

    def _of_name(self, name: str, parent: Suspicion, is_map: bool) -> Suspicion:
        spellings = _spellings(name)
        words = spellings[0]
        if self._custom_reference.match(spellings):
            return Suspicion.PUBLIC
        names_credential = self._credential.match(_without_lookalikes(spellings) if self._shows_settings else spellings)
        if self._reference.match(spellings):
            could_be_credential = names_credential and words.endswith(("key", "secret")) and not is_map
            return Suspicion.DOUBTFUL if could_be_credential else _unsuspected(words)
        if parent is Suspicion.CERTAIN or self._custom_secret.match(spellings):
            return Suspicion.CERTAIN
        if self._shows_settings and is_map and _ABOUT_SECRETS(name) and (names_credential or parent > Suspicion.PLAIN):
            return Suspicion.PLAIN
        if parent is Suspicion.COLLECTED:
            return parent
        if words.startswith("checksum_"):
            return Suspicion.PUBLIC
        if (names_credential and not _LOOKALIKE(words)) or parent is Suspicion.SECRET:
            return _near_credential(words, is_map)
        if is_map and _IDENTIFIERS(words):
            return Suspicion.IDENTIFIER
        if is_map:
            return Suspicion.OWNS_KEY if self._credential.match((f"{words}_key",)) else Suspicion.PLAIN
        if words == "key" and parent is Suspicion.OWNS_KEY:
            return Suspicion.LIKELY
        if self._credential_leaf.match(spellings) and not _LOOKALIKE(words):
            return Suspicion.LIKELY
        if _DOUBTFUL(words) and not _PUBLIC(words):
            return _doubtful(words)
        own = _unsuspected(words)
        return parent if parent is Suspicion.IDENTIFIER and own is Suspicion.PLAIN else own


def _near_credential(words: str, is_map: bool) -> Suspicion:
    """Judge a key that has a credential's word in it or above it, by what its last word says that it holds."""
    if not is_map:
        return _doubtful(words) if _SETTING(words) else Suspicion.SECRET
    if _COMPONENT(words):
        return Suspicion.PLAIN
    return Suspicion.COLLECTED if _COLLECTION(words) else Suspicion.SECRET


def _without_lookalikes(spellings: tuple[str, str]) -> list[str]:
    return [_LOOKALIKE_WORDS.sub("", spelling) for spelling in spellings]


def _doubtful(words: str) -> Suspicion:
    return Suspicion.DOUBTFUL_LOGIN if _LOGIN(words) else Suspicion.DOUBTFUL


def _unsuspected(words: str) -> Suspicion:
    if _PUBLIC(words):
        return Suspicion.PUBLIC
    if _LOGIN(words):
        return Suspicion.LOGIN
    return Suspicion.IDENTIFIER if _IDENTIFIER(words) else Suspicion.PLAIN


def words_of(name: str) -> str:
    """Return the name's words in small letters, joined by `_`."""
    return _WORD_BREAK.sub("_", name).strip("_").lower()


def _spellings(name: str) -> tuple[str, str]:
    """Return the name's words joined by `_`, and the name as written."""
    return words_of(name), name.encode(errors="replace").decode()


class _Patterns:
    """A list of patterns, compiled into one. Raises ValueError for a bad pattern."""

    def __init__(self, patterns: Iterable[str]) -> None:
        groups = []
        for pattern in patterns:
            regex(pattern)  # so that an error names the one at fault
            groups.append(f"(?i:{pattern})")
        self._search = regex("|".join(groups)) if groups else None

    def match(self, spellings: Iterable[str]) -> bool:
        return self._search is not None and any(map(self._search, spellings))
