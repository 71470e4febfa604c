"""An OIDC issuer on loopback, and the small threaded server beneath it."""

import json
import secrets
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.lab.processes import LOOPBACK

DISCOVERY = "/.well-known/openid-configuration"
USER_INFO = "/userinfo"
_KEY_MAKERS = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "PS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


class LoopbackServer:
    """A subclass's `answer(method, target, headers, body)` gives status, headers and body, or None to hang up."""

    def __enter__(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if (answer := owner.answer(self.command, self.path, self.headers, sent)) is None:
                    return
                status, headers, body = answer
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                try:
                    self.end_headers()
                    self.wfile.write(body)
                except ConnectionError:
                    pass  # the client gave up, as some tests want it to

            do_GET = do_POST = respond  # noqa: N815

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self.closing = threading.Event()
        self._server = Server((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class Issuer(LoopbackServer):
    """`requests` counts by path. An entry of `replies`, from path to status, headers and body, replaces that page.

    `user_info` holds, by access token, the claims that the userinfo endpoint gives.
    """

    def __init__(self, algorithm="RS256"):
        self.algorithm = algorithm
        self.requests = Counter()
        self.replies = {}
        self.user_info = {}
        self.published = []
        self.rotate()

    def rotate(self, *, keep_old=False):
        """Sign with a new key from now on, and withdraw the others unless `keep_old`."""
        self.key_id, self.key = secrets.token_hex(8), _KEY_MAKERS[self.algorithm]()
        public = jwt.get_algorithm_by_name(self.algorithm).to_jwk(self.key.public_key(), as_dict=True)
        public.pop("key_ops", None)
        public |= {"kid": self.key_id, "use": "sig", "alg": self.algorithm}
        self.published = [*(self.published if keep_old else ()), public]

    def token(self, sub, *, groups=None, lifetime=3600, audience="gateway", **claims):
        """Further claims replace the usual ones. One that is None is left out."""
        now = time.time()
        usual = {"iss": self.url, "sub": sub, "aud": audience, "iat": int(now), "exp": now + lifetime, "groups": groups}
        payload = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.PyJWS().encode(json.dumps(payload).encode(), self.key, self.algorithm, {"kid": self.key_id})

    def answer(self, method, target, headers, body):
        self.requests[target] += 1
        discovery = {
            "issuer": self.url,
            "jwks_uri": f"{self.url}/keys",
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "id_token_signing_alg_values_supported": [self.algorithm],
        }
        pages = {DISCOVERY: (200, {}, discovery), "/keys": (200, {}, {"keys": self.published})}
        claims = self.user_info.get(headers.get("Authorization", "").removeprefix("Bearer "))
        pages[USER_INFO] = (200, {}, claims) if claims else (401, {}, {})
        return (pages | self.replies).get(target, (404, {}, {}))
