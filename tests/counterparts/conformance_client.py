"""Plays the operator and the browser for one client scenario of the MCP conformance suite.

Its arguments are `plane`, the test guest, the cache of compiled code and the server's URL.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

PLANE, GUEST, CACHE, URL = sys.argv[1:]
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
MOST_LOGINS = 3


def plane(*args):
    done = subprocess.run([PLANE, *args], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    print(args, done.stdout, done.stderr, file=sys.stderr)
    return done


def log_in(command):
    login = subprocess.Popen([PLANE, *shlex.split(command), "--no-browser"], stderr=subprocess.PIPE, text=True)
    said = login.stderr.readline()
    if said.startswith("visit: "):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(said.removeprefix("visit: ").strip()).read()
    print(command, said, login.stderr.read(), file=sys.stderr)
    return login.wait() == 0


def following_hints(*args):
    """Runs a command, and logs in as often as it says to."""
    for _ in range(MOST_LOGINS):
        done = plane(*args)
        hint = re.search(r"`plane (auth login [^`]*)`", done.stderr)
        if not (done.returncode and hint and log_in(hint[1])):
            break
    return done


def play():
    listed = following_hints("tools", "test", "--json")
    if listed.returncode:
        return listed.returncode
    for tool in json.loads(listed.stdout):
        arguments = {"a": 2, "b": 3} if tool["name"] == "test/add_numbers" else {}
        call = json.dumps({"tool": tool["name"], "arguments": arguments})
        done = following_hints("run", GUEST, "tool_call", "--input", call, "--allow-tool", "test", "--no-wait")
        for question in json.loads(plane("pending", "--json").stdout):
            plane("answer", question["id"], "{}")
            done = plane("follow", "last")
        if done.returncode:
            return done.returncode
    return 0


if "client-credentials" in SCENARIO or "cross-app" in SCENARIO:
    sys.exit("plane has no such flow")
with tempfile.TemporaryDirectory() as home:
    config = f'[tools.test]\nurl = "{URL}"\n'
    if SCENARIO == "auth/basic-cimd":
        config += 'oauth.client-id = "https://conformance-test.local/client-metadata.json"\n'
    if "client_id" in CONTEXT:
        config += f'oauth = {{ client-id = "{CONTEXT["client_id"]}", client-secret = "${{CLIENT_SECRET}}" }}\n'
        os.environ["CLIENT_SECRET"] = CONTEXT["client_secret"]
    Path(home, "config.toml").write_text(config)
    Path(home, "cache").symlink_to(CACHE)
    os.environ["PLANE_HOME"] = home
    try:
        sys.exit(play())
    finally:
        plane("runtime", "stop")
