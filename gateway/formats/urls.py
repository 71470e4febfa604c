"""Repository URLs: hiding their credentials, and comparing them as Argo CD does."""

import re

# Passwords often hold an unescaped `@`, `/` or `'`. A port's colon, as in host:443/image@sha256, begins none.
# In user:p@s/s@git.example, the first `@` is in the password, because only the second has a domain after it.
# Otherwise a `/` after an `@` ends the host, as in user:p@host/image@sha256.
_USER_INFO = re.compile(
    r"""(?<![a-z0-9+.-])([a-z][a-z0-9+.-]{0,30}://)
        ( [^/:@\[\s"'<>]*+ :(?![0-9]*/) [^@\s"<>]{1,512}+ @[^/.:@\s"<>]{0,256}+ /[^@\s"<>]{0,256}+
          (?=@[\w-]{1,63}+\.[a-z])
        | [^/:\s"'<>]* (?::[^/\s"<>]*)?
        | [^/:@\[\s"'<>]*+ :(?![0-9]*/) [^@\s"<>]{1,512}+ (?:@[^/\s"<>]{0,512})? )@""",
    re.IGNORECASE | re.VERBOSE,
)
_SCP_STYLE = re.compile(r"[^/@]+@[^/:]+:")


def _without_user_info(match: re.Match[str]) -> str:
    scheme, user_info = match.groups()
    # An SSH user name is part of the address. Elsewhere a bare user name is often a token.
    return f"{scheme}{user_info.partition(':')[0]}@" if "ssh" in scheme.lower() else scheme


def without_credentials(text: str) -> str:
    """Remove the credentials from every URL in `text`."""
    return _USER_INFO.sub(_without_user_info, text) if "@" in text else text


def normalize_repo_url(url: str) -> str:
    """Return the form in which Argo CD compares repository URLs."""
    url = url.strip().lower()
    if _SCP_STYLE.match(url):
        url = url.replace(":", "/", 1)
    return url.removesuffix(".git").removeprefix("ssh://")
