"""A stand-in for Cloud Tasks, its metadata server and Google's keys.

It reads each request with Google's own message types and signs with Google's own library. It delivers every
task twice, the second time late, and goes on until a delivery is acknowledged.
"""

import base64
import json
import random
import sys
import threading
import time
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import crypt, jwt
from google.cloud.tasks_v2.types import CreateTaskRequest

QUEUE, ACCOUNT = sys.argv[1:3]
HORIZON = 30 * 86400
KEYS = [rsa.generate_private_key(65537, 2048) for _ in range(2)]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
names = set()
chance = random.Random(7)
state = {"service": None, "refusing": False, "hiccups": 0, "in_flight": 0}
lock = threading.Lock()


def token(audience, forged=False, **changes):
    pem = KEYS[forged].private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    now = int(time.time())
    claims = {"iss": "https://accounts.google.com", "aud": audience, "iat": now, "exp": now + 3600}
    claims |= {"email": ACCOUNT, "email_verified": True} | changes
    return jwt.encode(crypt.RSASigner.from_string(pem, "one"), claims).decode()


def deliver(request, at):
    time.sleep(max(0, at - time.time()))
    headers = {**request.headers, "Authorization": f"Bearer {token(request.oidc_token.audience)}"}
    path = urllib.parse.urlsplit(request.url).path
    while True:
        with lock:
            state["in_flight"] += 1
        try:
            if state["service"]:
                opener.open(urllib.request.Request(state["service"] + path, request.body, headers)).close()
                return
        except OSError:
            pass
        finally:
            with lock:
                state["in_flight"] -= 1
        time.sleep(0.1)


def add(body):
    task = CreateTaskRequest.from_json(body).task
    at = task.schedule_time.timestamp() if task.schedule_time else time.time()
    is_valid = at < time.time() + HORIZON and 15 <= task.dispatch_deadline.total_seconds() <= 1800
    if not is_valid or task.http_request.oidc_token.service_account_email != ACCOUNT:
        return 400, "INVALID_ARGUMENT"
    with lock:
        if state["hiccups"]:
            state["hiccups"] -= 1
            return 429, "RESOURCE_EXHAUSTED"
        if state["refusing"]:
            return 503, "UNAVAILABLE"
        if task.name in names:
            return 409, "ALREADY_EXISTS"
        names.update([task.name] if task.name else [])
    for delay in chance.uniform(0, 0.2), chance.uniform(0.2, 1.5):
        threading.Thread(target=deliver, args=(task.http_request, at + delay), daemon=True).start()
    return 200, None


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.path == "/certs":
            n = base64.urlsafe_b64encode(KEYS[0].public_key().public_numbers().n.to_bytes(256)).rstrip(b"=")
            self.reply(200, {"keys": [{"kty": "RSA", "alg": "RS256", "kid": "one", "n": n.decode(), "e": "AQAB"}]})
        elif self.path.endswith("/default/token") and self.headers["Metadata-Flavor"] == "Google":
            self.reply(200, {"access_token": "of-the-service", "expires_in": 3599, "token_type": "Bearer"})
        else:
            self.reply(404, {})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/state":
            state.update(json.loads(body))
            self.reply(200, state)
        elif self.path == "/token":
            self.reply(200, token(**json.loads(body)))
        else:
            is_known = self.path == f"/v2/{QUEUE}/tasks" and self.headers["Authorization"] == "Bearer of-the-service"
            status, error = add(body) if is_known else (404, "NOT_FOUND")
            self.reply(status, {"error": {"code": status, "status": error, "message": error}} if error else {})

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
