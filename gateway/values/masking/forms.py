"""Decides from a value's own form whether it is a credential, given how suspect its key is."""

import re

from gateway.values.masking.keys import Suspicion

MASK = "***"

# Text that stands for a credential kept elsewhere: a variable, a template's field, or a secret store's address.
PLACEHOLDER = (
    r"\$\{[A-Za-z_][\w.]{0,100}\}|\$\([A-Z_][A-Z0-9_]{0,100}\)|\$__(?:env|file)\{[\w./-]{1,200}\}"
    r"|\{\{-? {0,4}\$?\.[\w. |]{1,200}-?\}\}"
    r"|<path:[\w./#-]{1,200}>|vault:[\w./-]{1,200}#[\w.#-]{1,100}|ref\+[a-z]{1,30}://[\w./#-]{1,200}"
)
_NOT_A_CREDENTIAL = re.compile(rf"{PLACEHOLDER}|(?i:true|false|yes|no|null)")
_OPTION_OR_FILE = re.compile(
    r"(?i:none|on|off|enabled?|disabled?|required?|optional|basic(?:-auth)?|bearer|ldap|oidc|oauth2?|saml|plain|token)"
    r"|[\w./-]{1,200}\.(?:key|pem|crt|json|ya?ml|jks|p12|conf|txt)|/(?:etc|var|run|opt|mnt)/[\w./-]{1,200}"
)
_WORD = re.compile(r"[\w+/=!#$%&*^~@?.-]{8,}")
_HEX = re.compile(r"[0-9a-fA-F-]{20,}")
_HEX_KEY = re.compile(r"(?=[0-9]*+[a-fA-F])(?=[a-fA-F]*+[0-9])[0-9a-fA-F]{32,}+\n?")
# `user:password` on a line of its own. Not a URL, a host and port, user and group ids, or a name in an RBAC rule.
_LOGIN = re.compile(
    r"^(?!(?:system|arn|oidc|role|serviceAccount):|[0-9]++:[0-9]++$|[\w-]++\.[\w.-]++:[0-9]{1,5}$)"
    rf"(\w[\w.@+\\-]{{0,128}}+:)(?!//|(?:{PLACEHOLDER})$)(\S[^\r\n]*+)",
    re.MULTILINE,
)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16}")
_SYMBOL = re.compile(r"[!#$%&*^~?+]")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{24,}+={0,2}\n?")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]++|[A-Z]++|[0-9]++")
_BASE64_PEM_START = "LS0tLS1CRUdJTi"
_MIN_RANDOM_CHARACTERS = 24
_SAMPLE_CHARACTERS = 256


def is_credential(value: object, suspicion: Suspicion) -> bool:
    """Tell whether a whole text or number must be masked."""
    if type(value) is not str:
        return suspicion >= Suspicion.LIKELY
    if suspicion <= Suspicion.LOGIN and len(value) < _MIN_RANDOM_CHARACTERS:
        return False
    if suspicion <= Suspicion.IDENTIFIER:
        return suspicion is not Suspicion.PUBLIC and _is_random(value)
    if suspicion <= Suspicion.LOGIN:
        return _is_random(value) or _HEX_KEY.fullmatch(value) is not None
    if suspicion < Suspicion.LIKELY:
        return _is_random(value) or _looks_generated(value)
    if suspicion >= Suspicion.COLLECTED:
        return True
    if _NOT_A_CREDENTIAL.fullmatch(value):
        return False
    return suspicion is Suspicion.SECRET or not _OPTION_OR_FILE.fullmatch(value)


def mask_logins(text: str, suspicion: Suspicion) -> str:
    """Mask the password in `user:password`: any if the key suggests a login, and otherwise only a strong one."""
    if suspicion in (Suspicion.LOGIN, Suspicion.DOUBTFUL_LOGIN):
        masked = _LOGIN.sub(rf"\1{MASK}", text)
        return text if masked == text else masked
    login = _LOGIN.fullmatch(text) if suspicion >= Suspicion.PLAIN else None
    return login[1] + MASK if login and _is_strong_password(login[2]) else text


def _is_strong_password(text: str) -> bool:
    """Tell a password from what else follows a colon, such as a tag, a version, a scope or a time."""
    if not _WORD.fullmatch(text) or text in (text.lower(), text.upper()):
        return False
    return _SYMBOL.search(text) is not None or (text.isalnum() and not text.isalpha())


def _is_random(text: str) -> bool:
    """Tell whether text is long base64 in both letter cases, and not words, a path or an encoded certificate.

    Random text changes between capitals, small letters and digits about every second character. Names do not.
    """
    if not _BASE64.fullmatch(text) or text.startswith(_BASE64_PEM_START):
        return False
    sample = text[:_SAMPLE_CHARACTERS]
    if sample.islower() or sample.isupper() or not _LONG_RUN.search(sample):
        return False
    return len(_SYLLABLE.findall(sample)) * 3 > len(sample)


def _looks_generated(text: str) -> bool:
    """Tell whether text looks more like a password or a key than like a name, a host or an option."""
    if not _WORD.fullmatch(text) or _OPTION_OR_FILE.fullmatch(text) or text.startswith(_BASE64_PEM_START):
        return False
    if _HEX.fullmatch(text) or _SYMBOL.search(text):
        return True
    has_digit = any(character.isdigit() for character in text)
    has_both_cases = text not in (text.lower(), text.upper())
    return has_digit and (has_both_cases or _LONG_RUN.search(text) is not None)
