"""Real PgBouncer on loopback, pooling by transaction. conda-forge has none, so it is Debian's."""

import os
import shutil
import socket

import pytest

from tests.lab.processes import LOOPBACK, Processes, free_port, wait_for


class PgBouncer(Processes):
    """`with PgBouncer(folder) as pooler`, then `pooler.boot(postgres).database()` for the URL of an empty database."""

    def boot(self, postgres):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if not program:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("no PgBouncer: install Debian's pgbouncer")
        self._postgres, self.port = postgres, free_port()
        settings = {
            "listen_addr": LOOPBACK,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users.txt",
            "pool_mode": "transaction",
            "default_pool_size": 3,
            # Each transaction gets another server connection than the last, with nothing left of earlier ones.
            "server_round_robin": 1,
            "server_reset_query_always": 1,
        }
        lines = ["[databases]", f"* = host={LOOPBACK} port={postgres.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self.folder / "users.txt").write_text(f'"gateway" "{postgres.password}"\n')
        as_user = ["--user=nobody"] if os.geteuid() == 0 else []  # It refuses to run as root.
        self.folder.chmod(0o755)
        self.start("pgbouncer", program, *as_user, "pgbouncer.ini")

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, self.port)) == 0

        wait_for("PgBouncer", listens, 30)
        return self

    def database(self):
        return self._postgres.database().replace(f":{self._postgres.port}/", f":{self.port}/")
