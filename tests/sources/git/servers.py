"""Loopback git hosts that ask for credentials."""

import asyncio
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import asyncssh
import jwt
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.lab.processes import LOOPBACK
from tests.sources.certificates import LOCAL_NAMES

KEY = rsa.generate_private_key(65537, 2048)
KEY_PEM = KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
).decode()
_NAME, _NOW, _DAY = x509.Name.from_rfc4514_string("CN=lab"), datetime.now(UTC), timedelta(days=1)
CERTIFICATE = (
    x509.CertificateBuilder(_NAME, _NAME, KEY.public_key(), 1, _NOW - _DAY, _NOW + _DAY)
    .add_extension(LOCAL_NAMES, False)
    .add_extension(x509.BasicConstraints(True, None), True)
    .sign(KEY, hashes.SHA256())
    .public_bytes(serialization.Encoding.PEM)
    .decode()
)
PIPES = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}


@asynccontextmanager
async def https_host(folder, authorization=None, client_certificate=False):
    """Smart HTTP over `git http-backend`, and GitHub's token endpoints under /api."""
    host = SimpleNamespace(requests=[], minted=0, redirect=None)

    async def github(request):
        assertion = request.headers["Authorization"].removeprefix("Bearer ")
        jwt.decode(assertion, KEY.public_key(), ["RS256"], issuer="7")
        if request.method == "GET":
            return web.json_response({"id": 42})
        host.minted += 1
        return web.json_response({"token": "s3cret", "expires_at": (_NOW + _DAY).isoformat()})

    async def git(request):
        host.requests.append(request.path)
        if authorization and request.headers.get("Authorization") != authorization:
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})
        if host.redirect:
            return web.Response(status=302, headers={"Location": host.redirect + request.path_qs})
        env = {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type,
        }
        backend = await asyncio.create_subprocess_exec(
            "env", *(f"{name}={value}" for name, value in env.items()), "git", "http-backend", **PIPES
        )
        head, _, body = (await backend.communicate(await request.read()))[0].partition(b"\r\n\r\n")
        return web.Response(body=body, headers=dict(line.split(": ", 1) for line in head.decode().splitlines()))

    app = web.Application()
    app.router.add_get("/api/repos/{name}/installation", github)
    app.router.add_post("/api/app/installations/42/access_tokens", github)
    app.router.add_route("*", "/{path:.*}", git)
    (folder / "host.pem").write_text(CERTIFICATE + KEY_PEM)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=CERTIFICATE)
    context.load_cert_chain(folder / "host.pem")
    context.verify_mode = ssl.CERT_REQUIRED if client_certificate else ssl.CERT_NONE
    server = TestServer(app, host=LOOPBACK)
    await server.start_server(ssl=context)
    host.url = f"https://{LOOPBACK}:{server.port}"
    try:
        yield host
    finally:
        await server.close()


@asynccontextmanager
async def ssh_host(repository):
    host_key, client_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))

    async def serve(session):
        git = await asyncio.create_subprocess_exec("git", "upload-pack", repository.folder, **PIPES)

        async def feed():
            while data := await session.stdin.read(65536):
                git.stdin.write(data)
            git.stdin.close()

        feeding = asyncio.create_task(feed())
        while data := await git.stdout.read(65536):
            session.stdout.write(data)
        session.exit(await git.wait())
        feeding.cancel()

    authorized = asyncssh.import_authorized_keys(client_key.export_public_key().decode())
    async with asyncssh.listen(
        LOOPBACK,
        0,
        server_host_keys=[host_key],
        authorized_client_keys=authorized,
        process_factory=serve,
        encoding=None,
    ) as server:
        yield SimpleNamespace(
            url=f"ssh://git@{LOOPBACK}:{server.get_port()}/repo.git",
            key=client_key.export_private_key().decode(),
            known_hosts=f"[{LOOPBACK}]:{server.get_port()} {host_key.export_public_key().decode()}",
        )
