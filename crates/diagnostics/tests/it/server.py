"""A language server for a toy language, whose arguments choose how it behaves.

`def NAME` defines a name for all files, and `use NAME` is an error if no file does. `fail TEXT` is always an error, and
`warn TEXT` a warning. `read PATH` and `write PATH` are errors that say whether the server could do so.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]

modes = sys.argv[1:]
documents: dict[str, str] = {}
# Like a real server, it reads the disk as it starts, and afterwards only when it is told to.
on_disk = {path.as_uri(): path.read_text() for path in Path.cwd().rglob("*.toy") if os.access(path, os.R_OK)}


def send(message: Json) -> None:
    body = json.dumps(message).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.buffer.flush()


def receive() -> Json:
    header = sys.stdin.buffer.readline()
    if not header:
        # Only a signal ends it.
        time.sleep(600)
    sys.stdin.buffer.readline()
    message: Json = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    return message


def attempt(verb: str, path: str) -> str:
    try:
        with open(path, verb[0]):
            return f"could {verb} {path}"
    except OSError:
        return f"could not {verb} {path}"


def diagnose(uri: str) -> list[Json]:
    lines = [line.strip() for text in (on_disk | documents).values() for line in text.splitlines()]
    found = []
    for number, line in enumerate(documents[uri].splitlines()):
        verb, _, rest = line.strip().partition(" ")
        if verb == "use" and f"def {rest}" not in lines:
            message = f"{rest} is not defined"
        elif verb in ("fail", "warn"):
            message = rest.replace("LINES", str(len(lines)))
        elif verb in ("read", "write"):
            message = attempt(verb, rest)
        elif verb == "pid":
            message = f"{rest} {os.getpid()}"
        else:
            continue
        start = {"line": number, "character": 0}
        severity = 2 if verb == "warn" else 1
        found.append({"range": {"start": start, "end": start}, "severity": severity, "code": verb, "message": message})
    return found


def misbehave() -> None:
    if "crash" in modes:
        sys.exit("out of toys")
    if "garble" in modes:
        print("Welcome!" * 200, flush=True)
    while "flood" in modes:
        send({"method": "window/logMessage", "params": {"type": 4, "message": "x" * 1_000_000}})
    while "slow" in modes and not Path("go").exists():
        time.sleep(0.01)


def take_notification(method: str, params: Json) -> None:
    uri = params.get("textDocument", {}).get("uri")
    if method == "textDocument/didOpen":
        documents[uri] = params["textDocument"]["text"]
    elif method == "textDocument/didChange":
        documents[uri] = params["contentChanges"][0]["text"]
    elif method == "textDocument/didClose":
        del documents[uri]
    elif method == "workspace/didChangeWatchedFiles":
        for change in params["changes"]:
            path = Path(unquote(change["uri"].removeprefix("file://")))
            on_disk[change["uri"]] = path.read_text() if path.exists() else ""
    if "push" in modes:
        for uri in documents:
            send({"method": "textDocument/publishDiagnostics", "params": {"uri": uri, "diagnostics": diagnose(uri)}})


while True:
    request = receive()
    if request["method"] == "initialize":
        send({"id": request["id"], "result": {"capabilities": {"diagnosticProvider": "push" not in modes}}})
    elif request["method"] == "textDocument/diagnostic":
        misbehave()
        items = diagnose(request["params"]["textDocument"]["uri"])
        send({"id": request["id"], "result": {"kind": "full", "items": items}})
    else:
        take_notification(request["method"], request["params"])
