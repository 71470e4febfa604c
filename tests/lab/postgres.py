"""Real PostgreSQL on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.lab import tools
from tests.lab.processes import LOOPBACK, free_port, wait_for


class Postgres:
    """`with Postgres() as server`, then `server.database()` for the URL of a new, empty database.

    PostgreSQL refuses to run as root. So root runs it as `nobody`.
    """

    def __init__(self):
        self.port, self.password = free_port(), f"pw-{secrets.token_hex(8)}"
        self._programs = tools.postgres()
        self._user = "nobody" if os.geteuid() == 0 else None
        self._process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="gateway-postgres-"))
        (self.folder / "password").write_text(self.password)
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(
            "initdb", "-D", "data", "-U", "gateway", "--pwfile=password", "-A", "scram-sha-256", "-N", "-E", "UTF8"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def _options(self):
        env = {"PATH": os.defpath, "LC_ALL": "C", "TZ": "GMT", "PGPASSWORD": self.password}
        return {"cwd": self.folder, "user": self._user, "env": env, "stdin": subprocess.DEVNULL}

    def _run(self, program, *arguments):
        done = subprocess.run([self._programs / program, *arguments], capture_output=True, text=True, **self._options())
        if done.returncode:
            raise ConnectionError(f"{program}: {done.stderr[-2000:]}")
        return done.stdout

    def start(self):
        command = [self._programs / "postgres", "-D", "data", "-h", LOOPBACK, "-p", str(self.port), "-k", ""]
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._options())
        wait_for("PostgreSQL", lambda: self.sql("SELECT 1"))

    def stop(self):
        """Stops it as a crash would: with no checkpoint, so that the next start has to recover."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def _client(self, program, *arguments):
        return self._run(program, "-h", LOOPBACK, "-p", str(self.port), "-U", "gateway", *arguments)

    def sql(self, statement, url="/postgres"):
        return self._client("psql", "-At", "-d", url.rpartition("/")[2], "-c", statement)

    def dump(self, url):
        return self._client("pg_dump", "--restrict-key=fixed", url.rpartition("/")[2])

    def database(self):
        name = f"ledger_{secrets.token_hex(4)}"
        self.sql(f"CREATE DATABASE {name}")
        return f"postgresql://gateway:{self.password}@{LOOPBACK}:{self.port}/{name}"
