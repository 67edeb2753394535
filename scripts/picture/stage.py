"""An empty home, a scripted Chat Completions server, a shell, and consort in a private tmux server."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parents[2]
MODEL = "demo/scripted"
PATIENCE = 60
END_OF_OUTPUT = "-- end of output --\n"

Json = str | float | bool | None | Sequence["Json"] | Mapping[str, "Json"]
Call = tuple[str, Mapping[str, Json]]  # a tool's name and its arguments


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    pause: float = 0  # seconds between the text and the end


Script = Callable[[str, int], Reply]


def serve(script: Script) -> ThreadingHTTPServer:
    """`script` maps the latest request's text, and the number of replies since, to a `Reply`."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, format: str, *args: object) -> None:
            pass

        def begin(self, content_type: str) -> None:
            self.send_response(200)
            self.send_header("content-type", content_type)
            self.end_headers()

        def do_GET(self) -> None:
            self.begin("application/json")
            self.wfile.write(json.dumps({"data": [{"id": MODEL, "context_length": 200_000}]}).encode())

        def chunk(self, delta: Mapping[str, Json], finish: str | None = None, **more: Json) -> None:
            body = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more}
            self.wfile.write(f"data: {json.dumps(body)}\n\n".encode())

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            messages: list[dict[str, Json]] = json.loads(body)["messages"]
            latest = max(
                at
                for at, message in enumerate(messages)
                if "<user_message>" in str(message) and message["role"] == "user"
            )
            task = str(messages[latest]).rsplit("<user_message>")[-1].split("</user_message>")[0]
            reply = script(task, sum(message["role"] == "assistant" for message in messages[latest:]))
            try:
                self.stream(reply, len(body) // 4, f"call_{len(messages)}")
            except ConnectionError:
                pass  # the agent was stopped

        def stream(self, reply: Reply, tokens_in: int, call_prefix: str) -> None:
            self.begin("text/event-stream")
            for start in range(0, len(reply.text), 12):
                self.chunk({"content": reply.text[start : start + 12]})
                time.sleep(0.02)
            time.sleep(reply.pause)
            for index, (name, arguments) in enumerate(reply.calls):
                function = {"name": name, "arguments": json.dumps(arguments)}
                self.chunk(
                    {
                        "tool_calls": [
                            {"index": index, "id": f"{call_prefix}_{index}", "type": "function", "function": function}
                        ]
                    }
                )
            tokens_out = len(repr(reply)) // 4
            usage = {
                "prompt_tokens": tokens_in,
                "completion_tokens": tokens_out,
                "cost": (3 * tokens_in + 15 * tokens_out) / 1e6,
            }
            self.chunk({}, "tool_calls" if reply.calls else "stop", usage=usage)
            self.wfile.write(b"data: [DONE]\n\n")

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def binary() -> Path:
    """The consort to run: `CONSORT_BIN`, or the debug build."""
    path = Path(os.environ.get("CONSORT_BIN", ROOT / "target/debug/consort")).resolve()
    if not path.is_file():
        sys.exit(f"{path} does not exist. Run `cargo build`, or set CONSORT_BIN.")
    return path


class Stage:
    """A new user's home, with this repository at ~/consort and a shell that starts there."""

    def __init__(self, script: Script) -> None:
        self.server = serve(script)
        self.folder = tempfile.TemporaryDirectory()
        self.home = Path(self.folder.name).resolve()
        self.has_terminal = False
        (self.home / "consort").symlink_to(ROOT)
        (self.home / "bin").mkdir()
        (self.home / "bin/consort").symlink_to(binary())
        (self.home / ".gitconfig").write_text(
            "[user]\nname = You\nemail = you@example.com\n[init]\ndefaultBranch = main\n"
        )
        config = self.home / ".config/consort/config.toml"
        config.parent.mkdir(parents=True)
        config.write_text("[models]\n" + "".join(f'{role} = "{MODEL}"\n' for role in ("lead", "fast", "review")))
        self.env = {
            "PATH": f"{self.home / 'bin'}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "TMUX_TMPDIR": str(self.home),
            "OPENROUTER_API_KEY": "dummy-key",
            "OPENROUTER_BASE_URL": f"http://127.0.0.1:{self.server.server_port}/v1",
            # npm keeps the registry and the cache of whoever runs this.
            "npm_config_userconfig": str(Path.home() / ".npmrc"),
            "npm_config_cache": str(Path.home() / ".npm"),
        }
        self.env |= {name: value for name, value in os.environ.items() if name.lower().startswith("npm_config_")}
        self.bash = subprocess.Popen(
            ["bash"], cwd=ROOT, env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def shell(self, command: str) -> str:
        """What the command prints. It must succeed, and the next one inherits its folder."""
        assert self.bash.stdin and self.bash.stdout
        self.bash.stdin.write(f"{{ {command}\n}} </dev/null 2>&1 || exit; printf %s '{END_OF_OUTPUT}'\n")
        self.bash.stdin.flush()
        output = ""
        for line in self.bash.stdout:
            output += line
            if output.endswith(END_OF_OUTPUT):
                return output.removesuffix(END_OF_OUTPUT)
        sys.exit(f"`{command}` failed:\n{output}")

    def cwd(self) -> Path:
        return Path(self.shell("pwd").strip())

    def open_terminal(self, command: str, columns: int, rows: int) -> None:
        # With a window style, tmux answers consort's question about the background.
        style = ["start-server", ";", "set", "-g", "window-style", "bg=#16161e", ";"]
        self.tmux(*style, "new-session", "-d", "-c", str(self.cwd()), "-x", str(columns), "-y", str(rows), command)
        self.has_terminal = True
        self.wait_for("scripted")

    def close_terminal(self) -> None:
        if self.has_terminal:
            # A turn that waits for an answer would outlive its window.
            self.press("Escape")
            time.sleep(1)
            self.tmux("kill-server")
            self.has_terminal = False
            time.sleep(1)  # consort saves its conversation as it leaves

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-L", "picture", *arguments]
        return subprocess.run(command, env=self.env, check=True, capture_output=True, text=True).stdout

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def screen(self, colours: bool = False) -> str:
        return self.tmux("capture-pane", "-p", *(["-e", "-N"] if colours else []))

    def wait_for(self, *texts: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not all(text in self.screen() for text in texts):
            if time.monotonic() > deadline:
                sys.exit(f"Never saw {texts} on:\n{self.screen()}")
            time.sleep(0.05)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_terminal()
        self.bash.communicate()
        self.server.shutdown()
        self.folder.cleanup()
