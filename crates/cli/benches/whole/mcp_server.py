"""An MCP server with as many tools as its argument says. Each shouts its input."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


def answer(method: str, params: dict[str, dict[str, str]]) -> dict[str, object]:
    if method == "initialize":
        about = {"name": "many", "version": "1"}
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
        return {"result": result}
    if method == "tools/list":
        names = (f"tool_{n}" for n in range(int(sys.argv[1])))
        return {"result": {"tools": [{"name": name, "description": "Shouts.", "inputSchema": SCHEMA} for name in names]}}
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": params["arguments"]["text"].upper()}]}}
    return {"error": {"code": -32601, "message": "no such method"}}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        reply = answer(message["method"], message.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
