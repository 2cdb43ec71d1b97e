"""Real nights with the default alert settings: is a planted slowdown mailed once, and nothing else?

Paddle runs against PyTorch, and mail goes to a server on loopback. Run it on an idle machine.
"""

import email
import email.policy
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from aiosmtpd.controller import Controller

LOOPBACK = "127.0.0.1"
NIGHTS = (False,) * 4 + (True,) * 3
"""Whether the slowdown is there. It stays for a last night, which should be quiet again."""
ROWS = (100, 150, 200, 250, 300)
PLUGIN = """
import os

from opbench.plugin import variant


@variant("tanh", "planted", "paddle")
def _(paddle, context):
    slowed, spare = int(os.environ["SLOWED_ROWS"]), paddle.randn([60, 1024])

    def tanh(x):
        if x.shape[0] == slowed:
            paddle.tanh(spare)  # 30% more work for 200 rows.
        return paddle.tanh(x)

    return tanh
"""
JOB = """
suites = "tanh.json"
sides = ["paddle=paddle:planted", "torch"]
devices = "cpu"
run = {{ direction = "forward", plugins = "plugin.py" }}
email = {{ to = "team@example.com", from = "bench@example.com", server = "{server}", security = "none" }}
"""


class Printer:
    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        print(f"  {message['Subject']}", flush=True)
        return "250 OK"


def main() -> None:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        port = probe.getsockname()[1]
    controller = Controller(Printer(), LOOPBACK, port, server_hostname="example.com")
    controller.start()
    try:
        with tempfile.TemporaryDirectory() as folder:
            run_nights(Path(folder), f"{LOOPBACK}:{port}")
    finally:
        controller.stop()


def run_nights(home: Path, server: str) -> None:
    cases = [{"name": f"rows{rows}", "inputs": {"x": [rows, 1024]}} for rows in ROWS]
    (home / "tanh.json").write_text(json.dumps({"op": "tanh", "cases": cases}))
    (home / "plugin.py").write_text(PLUGIN)
    (job := home / "ops.toml").write_text(JOB.format(server=server))
    for number, slow in enumerate(NIGHTS, 1):
        print(f"night {number}, {'tanh/rows200 slowed' if slow else 'nothing slowed'}:", flush=True)
        env = os.environ | {"SLOWED_ROWS": "200" if slow else "0"}
        command = [sys.executable, "-m", "opbench", "nightly", str(job)]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)


if __name__ == "__main__":
    main()
