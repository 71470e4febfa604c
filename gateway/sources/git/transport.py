"""Passes credentials to one git process, and removes them from its error messages."""

import base64
import os
import re
import shlex
from contextlib import ExitStack

from gateway.formats.urls import without_credentials
from gateway.runtime.private_files import private_file
from gateway.sources.git.credentials import has_credentials
from gateway.sources.git.processes import GitError, Job, environment
from gateway.sources.git.remotes import RemoteCredentials

# "Not found" counts as denied, because many hosts say that of a private repository.
is_access_denied = re.compile(
    r"could not read (Username|Password)|Authentication failed|Permission denied|Access denied|error: 40[134]"
    r"|repository .*not found|certificate required|Host key verification failed",
    re.IGNORECASE,
).search


def summary(stderr: str) -> str:
    """Shorten git's error output to one printable line, without its hints or the credentials in URLs."""
    lines = [line.strip().removeprefix("fatal: ") for line in without_credentials(stderr).splitlines()]
    boilerplate = ("hint:", "Please make sure", "and the repository exists", "Could not read from remote", "@@@")
    text = "; ".join(line for line in lines if line and not line.startswith(boilerplate)) or "git failed"
    return "".join(filter(str.isprintable, text[:400]))


class GitAuth:
    def __init__(self, credentials: RemoteCredentials, app_token: str = "") -> None:
        self._credentials = credentials
        secret = credentials.secret
        # A Secret made with `echo` ends in a newline.
        username, password, bearer = (
            text.strip("\r\n") for text in (secret.username, secret.password, secret.bearer_token)
        )
        if app_token:
            username, password = "x-access-token", app_token
        basic = base64.b64encode(f"{username or 'x-access-token'}:{password}".encode()).decode()
        self._authorization = ""
        if password or (username and credentials.address.user_info and not bearer):
            self._authorization = f"Basic {basic}"
        elif bearer:
            self._authorization = f"Bearer {bearer}"
        self._hidden = [text for text in (basic, bearer, password or username) if text]

    def run(self, job: Job, *arguments: str, stdin: bytes = b"") -> bytes:
        with ExitStack() as files:
            is_ssh = self._credentials.address.scheme == "ssh"
            variables, config = (self._ssh(job, files), []) if is_ssh else self._http(files)
            # All four protocols are allowed, because the operator's `insteadOf` may turn one into another.
            variables["GIT_ALLOW_PROTOCOL"] = "https:http:ssh:git"
            return job.run(*arguments, stdin=stdin, env=environment(variables, config))

    def explain(self, error: GitError) -> str:
        """Describe a failure without the credentials, and add the likely cause where one is known."""
        stderr = str(error)
        refused, redirected = is_access_denied(stderr), re.search(r"error: 30\d", stderr)
        for text in self._hidden:
            stderr = stderr.replace(text, "***")
        cause = summary(stderr)
        if redirected:
            return f"{cause} (redirects are not followed: use the final URL, which may end in .git)"
        if refused and self._credentials.secrets_error:
            return f"{cause} (Argo CD's Secrets could not be read: {self._credentials.secrets_error})"
        if refused and self._authorization:
            return f"the credentials were refused, or the repository does not exist: {cause}"
        return cause

    def _http(self, files: ExitStack) -> tuple[dict[str, str], list[tuple[str, str]]]:
        credentials, secret = self._credentials, self._credentials.secret
        scope = f"http.{credentials.address.url.rstrip('/')}"
        # After a redirect git would send the credentials on, to a host that no allow-list has seen.
        config = [("http.followRedirects", "false"), (f"{scope}.followRedirects", "false")]
        variables: dict[str, str] = {}
        if has_credentials(secret):
            config.append(("credential.helper", ""))
        if not self._authorization.isprintable():
            raise GitError("the bearer token holds a control character")
        if self._authorization:
            config += [(f"{scope}.extraHeader", ""), (f"{scope}.extraHeader", f"Authorization: {self._authorization}")]
        if secret.tls_client_cert_data:
            pair = files.enter_context(private_file(f"{secret.tls_client_cert_data}\n{secret.tls_client_cert_key}"))
            variables |= {"GIT_SSL_CERT": pair, "GIT_SSL_KEY": pair}
        if secret.insecure:
            variables["GIT_SSL_NO_VERIFY"] = "1"
        elif credentials.authorities:
            variables["GIT_SSL_CAINFO"] = files.enter_context(private_file(credentials.authorities))
        return variables, config

    def _ssh(self, job: Job, files: ExitStack) -> dict[str, str]:
        credentials, secret = self._credentials, self._credentials.secret
        options = []
        if secret.ssh_private_key:
            key = files.enter_context(private_file(secret.ssh_private_key))
            options += [f"IdentityFile={key}", "IdentitiesOnly=yes", "IdentityAgent=none"]
        if secret.insecure:
            options += ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "GlobalKnownHostsFile=/dev/null"]
        elif credentials.known_hosts:
            known = files.enter_context(private_file(credentials.known_hosts))
            options.append(f"GlobalKnownHostsFile={known} /etc/ssh/ssh_known_hosts")
        if not options:
            return {}
        if secret.ssh_private_key:
            program = "ssh -o StrictHostKeyChecking=yes" if not secret.insecure else "ssh"
        else:
            program = (
                os.environ.get("GIT_SSH_COMMAND")
                or job.run("config", "core.sshCommand", ok=1).decode().strip()
                or shlex.quote(os.environ.get("GIT_SSH", "ssh"))
            )
        # A shared connection would lend this key's rights to remotes that lack it.
        options += ["ControlPath=none", "BatchMode=yes", "LogLevel=ERROR"]
        return {"GIT_SSH_COMMAND": f"{program} {shlex.join(word for option in options for word in ('-o', option))}"}
