"""Masks the credentials inside a text: a URL, a connection string, a command line or a whole configuration file.

Values come from any tenant's repository, so every pattern here must take linear time. Each one either consumes what
it scans, or scans a bounded distance.
"""

import base64
import re

from gateway.values.masking.commands import ARGUMENT, mask_command_text
from gateway.values.masking.forms import MASK, PLACEHOLDER, is_credential, mask_logins
from gateway.values.masking.keys import KeyRules, Suspicion

_BASE64_PEM = re.compile(r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{34}")  # the first 36 bytes, which say what it holds
_SECRET_MANIFEST = re.compile(r"""\bkind["']?: *+["']?Secret["']?[ \r]*+(?:[,}#]|$)""", re.MULTILINE)

# Credentials that their issuer marks with a prefix, and password hashes.
_KNOWN_TOKEN = re.compile(
    r"(?<![\w-])(?:(?:gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|gl(?:sa|c)_|xox[abeprs]-|xapp-|[sr]k_(?:live|test)_"
    r"|whsec_|sk-(?:proj|ant)-|AIza|GOCSPX-|ya29\.|SG\.|hv[sbr]\.|npm_|pypi-Ag|dckr_pat_|do[opr]_v1_|shpat_|tskey-"
    r"|AGE-SECRET-KEY-|eyJ[\w-]{8,512}+\.eyJ)[\w.=-]{16,}+|(?:sk-|hf_)[A-Za-z0-9]{30,}+|A[KS]IA[A-Z0-9]{16})"
    r"|\$(?:2[aby]|apr1|[156y]|argon2i?d?)\$[\w./$=,+]{20,}+"
)

# A URL's password runs to the last `@`, because passwords often hold an unescaped `@` or `/`.
_URL_USER = re.compile(
    r"(?<=://)([^/\s:\"]{0,256})(:(?:(?!://)[^\s\"]){0,2048})?@(?!sha[0-9]{3}:)(?![^/\s\",]{0,256}@)"
)
_PORT_AND_PATH = re.compile(r":[0-9]{1,5}[/?#]")
_TOKEN_LIKE = re.compile(r"[\w-]{20,}")
_COMMIT_ID = re.compile(r"[0-9a-f]{40}")
_PLACEHOLDER = re.compile(PLACEHOLDER)

_NAME = r"[\w.-]{2,100}+"
_QUOTED = r""""(?:[^"\\\n]|\\.){0,2048}+"|'(?:[^'\\\n]|\\.|''){0,2048}+'"""

# Each pattern's first group is shown, and the rest of its match is masked. It runs only if the text has the marker.
_FIXED_FORMS = [
    (marker, re.compile(pattern))
    for marker, pattern in (
        ("@tcp(", r"(?<!\S)([^\s:]++:)(?!//)\S+(?=@tcp\()"),
        ("@unix(", r"(?<!\S)([^\s:]++:)(?!//)\S+(?=@unix\()"),
        ("@", r"""((?<![^\s="'])[\w.-]{1,64}+:)(?!//)[^\s/]{1,256}(?=@(?!sha)[\w.-]{1,253}+(?::[0-9]|/))"""),
        ("@", r"((?:jdbc:oracle:\w{1,8}:|sqlplus (?:-\w )?)[\w$#]{1,128}+/)\S{1,256}(?=@)"),
        (
            "hook",
            r"(://(?:hooks\.(?:slack|zapier)\.com|discord(?:app)?\.com/api/webhooks"
            r"""|[\w-]{1,63}\.webhook\.office\.com|outlook\.office\.com/webhook)/)[^\s"']+""",
        ),
        ("telegram", r"(api\.telegram\.org/bot)[\w:-]+"),
        ("Bearer ", r"(\bBearer ++)(?![a-z]{1,14}\b(?![.=+/-]\w))[\w.~+/=-]++"),
        ("Basic ", r"(\bBasic ++)(?![A-Z]?[a-z]++\b)[A-Za-z0-9+/]{8,}+=*+"),
        ("login ", rf"(\blogin ++\S{{1,256}}+\s++password ++){ARGUMENT}"),
    )
]
_SQL_PASSWORD = re.compile(
    rf"(\b(?:password(?:\s++E?|\s*+\(\s*+)(?=['\"])|identified\s++(?:with\s++\w++\s++)?(?:by|as)\s++(?!password\b)))"
    rf"(?:{_QUOTED}|[^\s;]++)",
    re.IGNORECASE,
)

# Forms in which a name comes before a value. The value is masked if the name is suspect.
_XML_ELEMENT = re.compile(rf"<(?:\w{{1,30}}+:)?(?P<name>{_NAME})(?:\s[^<>]*+)?(?<!/)>(?P<value>[^<]++)(?=</)")
_XML_CDATA = re.compile(rf"<(?P<name>{_NAME})>\s*+<!\[CDATA\[(?P<value>(?:(?!\]\]>).)*+)", re.DOTALL)
_XML_PROPERTY = re.compile(
    rf"""(?:<(?:name|key)>\s*+|\s(?:name|key)=["'])(?P<name>{_NAME})"""
    r"""(?:\s*+</\w++>\s*+<(?:value|string)>|["']\s*+>)(?P<value>[^<]*+)"""
)
_NAME_AND_VALUE = re.compile(
    rf"""\b(?:name|key)["']?\s*+[:=]\s*+["']?(?P<name>{_NAME})["']?[\s,]++["']?value["']?\s*+[:=] *+"""
    rf"(?P<value>{_QUOTED}|[^\r\n]++)"
)
_CALL = re.compile(rf"""(?:\(\s*+["']|\{{)(?P<name>{_NAME})["']?\s*+,\s*+(?:<<)?(?P<value>{_QUOTED})""")
_LONG_FLAG = re.compile(
    rf"(?<![\w.-])(?P<name>-{_NAME}|requirepass|masterauth)(?: ++\\\r?\n)? ++(?![-=:])(?P<value>{ARGUMENT})"
)
# The next item of a YAML list.
_LISTED_FLAG = re.compile(
    rf"""(?<![\w.-])(?P<name>--{_NAME})["']?(?:, *+|[ \r]*+\n *+- ++)(?!["']?-)(?P<value>{_QUOTED}|[^\r\n,\]]++)"""
)
# A directive has no `=` or `:`. To tell it from prose, a plain word must be followed by exactly one more.
_DIRECTIVE = re.compile(
    r"(?:^[ \t]*+(?!\w{0,30}[hH]eader )(?:ENV ++)?|[hH]eader ++)"
    rf"(?P<name>(?P<compound>[A-Za-z0-9]{{1,50}}+[_.-])?{_NAME})[ \t]++(?![-=:{{])"
    rf"(?P<value>(?(compound)[^\r\n]++|(?:{_QUOTED}|\S++)(?=[ ;\r]*+$)))",
    re.MULTILINE,
)

_ASSIGNMENT = re.compile(
    rf"""(?<![\w.-])({_NAME})(?:
        \\?["']?\]?[ \t]*+(?:=>|:?=)[ \t]*+  # name=, "name" =>, ['name'] =
      | \\?["'][ \t]*+:[ \t]*+               # "name":
      | [ \t]*+:[ \t]++                      # name: and a space
      | (:)(?![/\d\s])                       # name: and no space
    )""",
    re.VERBOSE,
)
_ASSIGNED_VALUE = re.compile(rf"(?:{_QUOTED})(?![\w\"'])|[^\r\n]+")
_FLAG_VALUE = re.compile(r"(?:(?! -| \\\r?\n)[^\r\n])++")
_QUERY_VALUE = re.compile(r"[^\s&]+")
_CONNECTION_STRING_VALUE = re.compile(rf"{_QUOTED}|\{{[^}}\n]{{0,256}}+\}}|[^\r\n;]+")
_QUERY_CREDENTIALS = ("key", "code", "signature", "x-amz-signature", "x-goog-signature")
_CONTINUES_BELOW = re.compile(
    r"""(?:[|>][-+0-9]*+|[\[{(]|<<-?["']?\w++["']?)\s*+(?:#.*)?|\"\"\".*|'''.*|"[^"]*+|'[^']*+|.*\\"""
)
_FIRST_WORD = re.compile(rf"""["']?((?:{PLACEHOLDER})(?![^\s"',;&])|[^\s"',;&]{{0,256}})""")
# A YAML key with nothing after it, and something indented further or a list below it.
_SECTION = re.compile(
    rf"""^([ -]*+)["']?({_NAME})["']?:[ \r]*+(?:#[^\n]*+)?\n(?=(?:[ \r]*+(?:#[^\n]*+)?\n){{0,20}}+( *+)(-?))""",
    re.MULTILINE,
)
_YAML_PAIR = re.compile(
    rf"""\bname: *+["']?({_NAME})["']?\s++(?=(?:value|string|array|map):)"""
    rf"""|\b(?:value|array|map):[^\n]{{0,2048}}+\n *+name: *+["']?({_NAME})"""
    rf"""|\bpath: *+["']?/([\w.~/-]{{1,256}}+)["']?,?\s++(?=value:)"""  # an operation of a JSON patch
    rf"""|\bvalue: *+["']?(--{_NAME})["']?[ \r}}]*+[,\n]"""  # a flag, whose value the next parameter may be
)


class TextMasker:
    def __init__(self, keys: KeyRules) -> None:
        self._suspicion, self._is_setting = keys.suspicion, keys.is_setting

    def mask(self, text: str) -> str:
        """Return `text` itself if it holds no credential, and MASK if the end of one cannot be found."""
        if _holds_private_key(text) or _holds_secret_manifest(text) or self._holds_secret_section(text):
            return MASK
        masked = text
        if "@" in masked:
            masked = _URL_USER.sub(_mask_url_user, masked)
        for marker, pattern in _FIXED_FORMS:
            if marker in masked:
                masked = pattern.sub(rf"\1{MASK}", masked)
        if len(masked) >= 20:
            masked = _KNOWN_TOKEN.sub(MASK, masked)
        if "<" in masked:
            for pattern in (_XML_PROPERTY, _XML_CDATA, _XML_ELEMENT):
                masked = pattern.sub(self._mask_named_value, masked)
        if "value" in masked:
            masked = _NAME_AND_VALUE.sub(self._mask_named_value, masked)
        if "," in masked:
            masked = _CALL.sub(self._mask_named_value, masked)
        if "=" in masked or ":" in masked:
            masked = self._mask_assignments(masked)
        if " " in masked or "\t" in masked:
            masked = self._mask_words(masked)
        elif masked.startswith("-"):
            masked = mask_command_text(masked)
        return text if masked == text else masked

    def _mask_words(self, text: str) -> str:
        """Mask the values that follow their name after a space: in SQL, shell commands and directives."""
        lowered = text.lower()
        if "password" in lowered or "identified" in lowered:
            text = _SQL_PASSWORD.sub(rf"\1{MASK}", text)
        text = _LONG_FLAG.sub(self._mask_named_value, text)
        if "--" in text:
            text = _LISTED_FLAG.sub(self._mask_named_value, text)
        text = _DIRECTIVE.sub(self._mask_named_value, text)
        return mask_command_text(text)

    def _holds_secret_section(self, text: str) -> bool:
        """Tell whether the text is YAML with a credential on the lines below its name."""
        if ":" not in text or ("\n" not in text and "path:" not in text):
            return False
        for section in _SECTION.finditer(text):
            indent, name, next_indent, dash = section.groups()
            has_content = len(next_indent) + len(dash) > len(indent)
            if has_content and self._suspicion(name, Suspicion.PLAIN, True) >= Suspicion.SECRET:
                return True
        if "name:" not in text and "value:" not in text:
            return False
        names = (pair[pair.lastindex or 0].replace("/", ".") for pair in _YAML_PAIR.finditer(text))
        return any(self._suspicion(name) >= Suspicion.LIKELY for name in names)

    def _mask_named_value(self, found: re.Match[str]) -> str:
        suspicion = self._suspicion(found["name"])
        value = found["value"].strip().strip("\"'")
        if suspicion < Suspicion.LOGIN or not value or not _holds_credential(value, suspicion):
            return found[0]
        if self._is_setting(found["name"], value, suspicion):
            return found[0]
        return found.string[found.start() : found.start("value")] + MASK

    def _mask_assignments(self, text: str) -> str:
        """Mask the values in `name=value` and `name: value`: a query, a flag, a header or a line of a file."""
        parts = []
        copied_to = 0
        for assignment in _ASSIGNMENT.finditer(text):
            if assignment.start() < copied_to:
                continue
            value = self._assigned_credential(assignment)
            if value is None:
                continue
            if _CONTINUES_BELOW.fullmatch(value[0]) and text.startswith(("\r", "\n"), value.end()):
                return MASK
            parts += [text[copied_to : value.start()], MASK]
            copied_to = value.end()
        return "".join(parts) + text[copied_to:]

    def _assigned_credential(self, assignment: re.Match[str]) -> re.Match[str] | None:
        """Find the value of an assignment, if it must be masked. Where it ends depends on what precedes the name."""
        text, name = assignment.string, assignment[1]
        before = text[assignment.start() - 1] if assignment.start() else " "
        suspicion = self._suspicion(name)
        if before in "?&" and name.lower() in _QUERY_CREDENTIALS:
            suspicion = max(suspicion, Suspicion.LIKELY)
        if suspicion is Suspicion.PUBLIC or (assignment[2] and before not in " \n\"'"):
            return None  # a colon with no space is most often part of an address, such as an ARN
        if assignment[2] and suspicion < Suspicion.DOUBTFUL:
            suspicion = Suspicion.IDENTIFIER  # an image and its tag
        first_word = _FIRST_WORD.match(text, assignment.end())
        if first_word is None or not _holds_credential(first_word[1], suspicion):
            return None
        if before in "?&":
            pattern = _QUERY_VALUE
        elif before == ";":
            pattern = _CONNECTION_STRING_VALUE
        elif name.startswith("-") and not text.startswith(("'", '"'), assignment.end()):
            pattern = _FLAG_VALUE
        else:
            pattern = _ASSIGNED_VALUE
        value = pattern.match(text, assignment.end())
        if value is None or value[0] in ('""', "''"):
            return None
        return None if self._is_setting(name, value[0].strip().strip("\"'"), suspicion) else value


def _holds_credential(word: str, suspicion: Suspicion) -> bool:
    if suspicion < Suspicion.DOUBTFUL and _COMMIT_ID.fullmatch(word):
        return False  # messages have one after any word, as in "not a tree: …"
    return is_credential(word, suspicion) or (":" in word and mask_logins(word, suspicion) != word)


def _holds_private_key(text: str) -> bool:
    if "PRIVATE KEY" in text and "-----BEGIN" in text:
        return True
    return "LS0tLS1CRUdJTi" in text and any(b"PRIVATE" in base64.b64decode(pem) for pem in _BASE64_PEM.findall(text))


def _holds_secret_manifest(text: str) -> bool:
    return "Secret" in text and ("data" in text or "stringData" in text) and bool(_SECRET_MANIFEST.search(text))


def _mask_url_user(found: re.Match[str]) -> str:
    user, password = found.groups()
    if password and _PLACEHOLDER.fullmatch(password, 1):
        return found[0]
    if password and _PORT_AND_PATH.match(password) and ("." in user or user == "localhost" or password.endswith("/")):
        return found[0]  # a host and port, with an `@` in the path
    shown = MASK if _TOKEN_LIKE.fullmatch(user) and password in (None, ":", ":x-oauth-basic") else user
    return f"{shown}:{MASK}@" if password else f"{shown}@"
