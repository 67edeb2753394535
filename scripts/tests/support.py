"""What the tests of the packages and of the action share."""

import os
import subprocess
import tempfile
import threading
import unittest
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

Ran = subprocess.CompletedProcess[str]


def write_program(path: Path, script: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


class QuietHandler(BaseHTTPRequestHandler):
    def answer(self, status: int, body: bytes = b"", content_type: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class HomeTest(unittest.TestCase):
    """Each test has an empty home, and none of the user's variables but PATH."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.addCleanup(folder.cleanup)
        self.top = Path(folder.name).resolve()
        self.home = self.top / "my home"
        self.home.mkdir()
        self.cwd = self.home
        self.env = {"HOME": str(self.home), "PATH": f"{self.top}/bin:{os.environ['PATH']}"}
        self.env["npm_config_update_notifier"] = "false"

    def execute(self, *command: str | Path, stdin: str = "") -> Ran:
        return subprocess.run(
            command, cwd=self.cwd, env=self.env, input=stdin, capture_output=True, text=True, check=False
        )

    def succeed(self, *command: str | Path) -> str:
        ran = self.execute(*command)
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)
        return ran.stdout.strip()

    def assert_fails(self, ran: Ran, message: str) -> None:
        self.assertNotEqual(ran.returncode, 0)
        self.assertIn(message, ran.stdout + ran.stderr)
        self.assertNotIn("Traceback", ran.stderr)

    def serve(self, handler: Callable[..., BaseHTTPRequestHandler]) -> str:
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"
