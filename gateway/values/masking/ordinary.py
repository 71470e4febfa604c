"""Recognizes the ordinary settings among values whose keys are suspect, such as `tlsKey: /etc/tls/tls.key`.

Each rule has a pattern for the key and one for the value. A value that passes is still masked if it is long and random.
"""

import re
from typing import NamedTuple

_MAX_CHARACTERS = 400

_WORD = r"(?:[A-Za-z][a-z]*+(?:[A-Z][a-z]++)*+|[A-Z]++)"  # also in camel case
_SMALL_WORD = r"(?:k8s|[a-z]{1,20}+[0-9]?+|[0-9]{1,2}+)"
_SMALL_NAME = rf"{_SMALL_WORD}(?:[._-]{_SMALL_WORD})*"
_ANY_WORD = r"(?:(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+(?![a-z]))++[0-9]?+|[A-Za-z][0-9]?+|k8s|[0-9]{1,5}+)(?![A-Za-z0-9])"
_WORDS = rf"[/(*-]?(?:{_ANY_WORD}[ /:=,.'(){{}}_*-]{{0,6}}+)++"
_NUMBER = r"-?[0-9]{1,10}(?:\.[0-9]{1,3})?"
_DURATION = r"(?:[0-9]{1,6} ?(?:ms|[smhdwy]|(?:second|minute|hour|day)s?))++"
_FILE = rf"\.?{_SMALL_NAME}\.(?:key|pem|crt|json|ya?ml|jks|p12|pfx|conf|ini|txt|xml|toml|env|properties|keytab|pub)"
_VARIABLE = r"\$[A-Z]++(?:_[A-Z0-9]++)++|\$\{[A-Za-z_][\w.]*+\}|\$\([A-Z_][A-Z0-9_]*+\)"
# An action of a template, with no text of its own but the name of another template.
_ACTION = r"""\{\{-? *+(?:(?:include|template) "[\w.-]++" )?(?:tpl )?\(?\$?\.[\w.$ |()]*+-?\}\}"""
# A template that only joins fields, as an ExternalSecret's does within a chart's.
_FIELDS = r"""\{\{(?:(?<![\w"])\.[A-Za-z_][\w.]*+|printf|quote|b64enc|toString|%s|[ "`{}|:()$-])++"""
_KEY_NAME = re.compile(rf"{_ANY_WORD}(?:[._-]{_ANY_WORD})*+")


class _Rule(NamedTuple):
    key: re.Pattern[str]  # searched for in the key's words, which are joined by `_`
    value: re.Pattern[str]  # must match all of the value


def _rule(key: str, value: str) -> _Rule:
    return _Rule(re.compile(key), re.compile(value))


def _ending(words: str) -> str:
    return rf"(?:^|_)(?:{words})$"


# These hold even in a map such as `secrets`, where any key may name a credential.
_ALWAYS = (
    # Where a credential is kept.
    _rule("", rf"(?:file:/{{0,2}})?(?:/[._]?{_SMALL_NAME}){{2,}}/?|/{_FILE}"),
    _rule(r"(?<!password)(?<!pass)$", rf"(?:\.\.?/)*+(?:{_SMALL_NAME}/)*{_FILE}"),
    _rule("", rf"{_VARIABLE}|{_FIELDS}|{_ACTION}(?:-{_SMALL_NAME})?|\${_SMALL_NAME}:{_WORDS}"),
    _rule("", r"\$__(?:env|file)\{[\w./-]++\}|<path:[\w./#-]++>|ref\+[a-z]++://[\w./#-]++|arn:aws[\w:/-]++"),
    # A public key.
    _rule("", r"(?:ssh-(?:rsa|ed25519)|ecdsa-sha2-\w++) AAAA[\w+/=]++(?: [\w@.-]++)?|age1[a-z0-9]{58}"),
    # The place of a value.
    _rule("^key$", rf"{_SMALL_NAME}(?:/{_SMALL_NAME})+"),  # in a secret store
    _rule(_ending("keys?"), rf"\$\.{_WORDS}"),  # a JSONPath
    _rule(_ending("env|env_var|variable"), r"[A-Z]++[0-9]?+(?:_[A-Z]++[0-9]?+)++"),
    # Settings that take a few known values.
    _rule(_ending("type|kind|policy|api_version"), r"Opaque|kubernetes\.io/[a-z-]++|(?:Cluster)?SecretStore|Secret"),
    _rule(_ending("policy"), r"Always|IfNotPresent|Never|Owner|Retain|Merge|Delete"),
    _rule(_ending("port|mode|sync_wave|hook_weight"), r"-?[0-9]{1,5}"),
    _rule(r"^(?:use|enable|disable|allow|require|skip|auto|is)_|_(?:auth|enabled?)$", r"[01]|(?i:true|false|on|off)"),
    _rule(r"(?<!password)(?<!pass)$", _DURATION),
    _rule(_ending("description|comment|help|rename"), _WORDS),
    # The name of a Secret.
    _rule(
        r"(?<!client_)(?<!jwt_)(?<!session_)(?<!cookie_)secrets?$",
        rf"{_SMALL_NAME}-(?:tls|ssl|ca|certs?|certificates?|creds|credentials|keys|secrets|config|env|auth)"
        rf"|(?:{_SMALL_NAME}-)?(?:tls|ssl|certs?|credentials|pull|registry|db|database|s3|smtp|ldap)-secret|regcred",
    ),
    _rule(
        _ending(r"(?:passwords?|private_key|public_key|credentials?|config|conf|env|pull)_secrets?"),
        rf"[a-z]++-{_SMALL_NAME}",
    ),
    # The name of a key in a Secret.
    _rule(
        r"(?:key|client_secret|cookie_secret)_key$|^key_of_",
        rf"(?:{_WORD}[._-])*{_WORD}(?i:(?<=key)|(?<=id)|(?<=secret))",
    ),
    _rule(_ending("secret_key_name"), rf"(?:{_WORD}[._-])*(?i:password|token|user(?:name)?|dsn|url|uri|authn?)"),
    _rule(
        _ending(
            r"(?:token|passwords?|key|credentials?|file|account|user|username|name|id|address|host|port|url|uri"
            r"|cert|auth)_secret_(?:[a-z]+_)?key"
            r"|(?:user|username|password|host|port|database|url|uri|id|token|key)_key"
        ),
        rf"(?:{_WORD}[._-])*(?i:password|token|user|username|name|id|address|host|port|url|uri|file|access-key)",
    ),
)

# These hold where the key is the chart's own choice, so that its last word says what the value is.
_BY_LAST_WORD = (
    # No word here could name a credential's owner, as `db` does in `credentials: {db: …}`.
    _rule(
        _ending(
            r"(?:type|kind|mode|method|class|effect|option|pointer|path|file|filename|folder|mount|template|pattern"
            r"|filter|selector|label|annotation|title|message|subject|field|attribute|claim|scope|role|realm|domain|ip"
            r"|project|bucket|context|namespace|name_space|resource|subresource|repository|version|verb|action"
            r"|event|format|algorithm|alias|sslmode|table|topic|same_?site|provider|header_name|env_var|usage|behavior"
            r"|chart|dbname|credentials?_id)s?"
        ),
        _WORDS,
    ),
    # A number that is too small to be a password, unless its own key says that it is one.
    _rule(r"^(?!.*(?:pass(?:word|wd|phrase|code)?|pwd?|token|secret|key|pin|creds|credentials?)$)", r"[0-9]{1,3}"),
    _rule(_ending("operator"), "In|NotIn|Exists|DoesNotExist|Equal"),
    _rule(_ending("header"), r"Authorization|[Xx](?:-[A-Za-z]++)++"),
    # An address that is made of words. A webhook's is a credential however it looks.
    _rule(
        r"^(?!.*(?:hook|slack))(?:.*_)?(?:url|uri|endpoint|server|host|address)$",
        rf"[a-z]++://{_SMALL_NAME}(?::[0-9]++)?(?:/{_SMALL_NAME})?/?",
    ),
    # A quantity.
    _rule(
        r"(?:^|_)(?:min|max|num|timeout|ttl|expiry|expiration|expires?|lifetime|lifespan|validity|interval|length)(?:_|$)"
        r"(?!.*(?:password|pass|token|secret|key)$)|"
        + _ending(r"time|secs?|millis|factor|rounds|iterations|cost|bits|bytes|threshold|weight|replicas|rate|uid|gid"),
        _NUMBER,
    ),
)


def names_keys(entries: dict[str, object]) -> bool:
    """Tell whether a map gives the names of a Secret's keys, as `secretKeys: {DB_PASSWORD: db-password}` does.

    All of its values must be names, and one must repeat its key.
    """
    names = {key: name for key, name in entries.items() if name not in ("", None)}
    if not all(type(name) is str and _KEY_NAME.fullmatch(name) for name in names.values()):
        return False
    return any(_letters(key) == _letters(str(name)) for key, name in names.items())


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()


def is_ordinary(words: str, value: object, *, in_collection: bool) -> bool:
    """Tell whether a text, a number or a list of them is an ordinary setting under a key that has these words."""
    if type(value) is list:
        return all(type(item) is not list and is_ordinary(words, item, in_collection=in_collection) for item in value)
    if not isinstance(value, str | int | float):
        return False
    text = str(value)
    if len(words) > _MAX_CHARACTERS or len(text) > _MAX_CHARACTERS:
        return False
    rules = _ALWAYS if in_collection else _ALWAYS + _BY_LAST_WORD
    return any(rule.key.search(words) and rule.value.fullmatch(text) for rule in rules)
