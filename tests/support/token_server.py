"""An OAuth server that grants short-lived, unsigned tokens for client credentials."""

import json
import ssl
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from tests.support.programs import free_port

CLIENT, SECRET = "watch", "a+secret/for=tests"


class TokenServer:
    """Serves HTTPS with the key and certificate in the file `keystore`. It can stop, and start again."""

    def __init__(self, keystore, lifetime):
        self.port, self.lifetime, self.secret = free_port(), lifetime, SECRET
        self.url = f"https://127.0.0.1:{self.port}/token"
        self.tokens = []
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(keystore)

    def start(self):
        grant = self._grant

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
                status, answer = grant(self.headers["Authorization"], form)
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body := json.dumps(answer).encode())))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.socket = self._context.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self._server.handle_error = lambda *_: None  # Some clients are meant not to trust it.
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _grant(self, authorization, form):
        if authorization != "Basic " + b64encode(f"{CLIENT}:{self.secret}".encode()).decode():
            return 401, {"error": "invalid_client", "error_description": f"{authorization} is wrong"}
        if form.get("grant_type") != ["client_credentials"]:
            return 400, {"error": "unsupported_grant_type"}
        now = int(time.time())
        claims = {"sub": CLIENT, "iat": now, "exp": now + self.lifetime, "scope": form.get("scope", [""])[0].split()}
        parts = (
            urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"alg": "none"}, claims)
        )
        self.tokens.append(token := ".".join([*parts, ""]))
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
