"""Runs git as Argo CD's repo server does: with a repository's Secret, and without the user's own credentials."""

import os
from contextlib import ExitStack
from pathlib import Path

from gateway.sources.git.processes import Job, environment
from gateway.sources.git.transport import GitAuth

# These variables hold a credential, or lead to one.
_DROPPED = ("GIT_CONFIG", "GIT_SSH", "GIT_SSL_CERT", "GIT_SSL_KEY", "SSH_AUTH_SOCK", "XDG_CONFIG_HOME", "NETRC")
_ISOLATING = {
    "HOME": os.devnull,  # hides .gitconfig, .git-credentials and .netrc
    "GIT_CONFIG_NOSYSTEM": "1",
    "KRB5CCNAME": f"FILE:{os.devnull}",
}
# These settings say only how a host is reached and trusted, so they are kept.
_NETWORK_SETTINGS = r"^http\.(.*\.)?(proxy.*|sslca(info|path)|sslverify|sslversion|sslbackend|version|curloptresolve)$"
# ssh finds ~/.ssh/config whatever HOME is, and that file can add keys.
_ISOLATING_SSH = f"-F {os.devnull} -o PreferredAuthentications=publickey"


class IsolatedGitAuth(GitAuth):
    """Passes the Secret's credentials and no others. For SSH, the Secret must have a key."""

    def run(self, job: Job, *arguments: str, stdin: bytes = b"") -> bytes:
        scheme = self._credentials.address.scheme
        config: list[tuple[str, str]] = []
        with ExitStack() as files:
            if scheme == "ssh":
                variables = self._ssh(job, files)
                variables["GIT_SSH_COMMAND"] += f" {_ISOLATING_SSH}"
            else:
                variables, config = self._http(files)
                config = [*_network_settings(job), *config]
            variables["GIT_ALLOW_PROTOCOL"] = scheme
            return job.run(*arguments, stdin=stdin, env=_isolated_environment(config) | variables)


def _network_settings(job: Job) -> list[tuple[str, str]]:
    """Return the user's settings for proxies and certificate authorities."""
    listed = job.run("config", "--null", "--get-regexp", _NETWORK_SETTINGS, ok=1)
    settings = []
    for entry in filter(None, os.fsdecode(listed).split("\0")):
        key, has_value, value = entry.partition("\n")
        if value.startswith("~/"):
            value = str(Path(value).expanduser())
        settings.append((key, value if has_value else "true"))
    return settings


def _isolated_environment(config: list[tuple[str, str]]) -> dict[str, str]:
    env = {name: value for name, value in environment({}, ()).items() if not name.startswith(_DROPPED)}
    for number, (key, value) in enumerate(config):
        env[f"GIT_CONFIG_KEY_{number}"] = key
        env[f"GIT_CONFIG_VALUE_{number}"] = value
    return env | _ISOLATING | {"GIT_CONFIG_COUNT": str(len(config))}
