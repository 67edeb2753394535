"""Checks the model server itself. Run with `python3 -m unittest race.test_server`."""

import http.client
import json
import unittest

from . import ModelServer, Reply, ToolCall

_PATHS = ("/v1/chat/completions", "/v1/responses", "/v1/messages")
_BODY = json.dumps({"stream": True, "messages": [{"role": "user", "content": "x" * 100_000}]}).encode()


class ServerTest(unittest.TestCase):
    def connect(self, server: ModelServer) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=10)
        self.addCleanup(connection.close)
        return connection

    def test_a_cut_stream_stops_inside_the_call(self) -> None:
        with ModelServer(lambda _: Reply(calls=[ToolCall("tool", "HEADTAIL")], cut=True)) as server:
            for path in _PATHS:
                connection = self.connect(server)
                connection.request("POST", path, _BODY)
                with self.assertRaises(http.client.IncompleteRead) as caught:
                    connection.getresponse().read()
                self.assertIn(b"HEAD", caught.exception.partial)
                self.assertNotIn(b"TAIL", caught.exception.partial)

    def test_records_a_chunked_body_and_sends_an_error(self) -> None:
        with ModelServer(lambda _: Reply(status=429, headers={"retry-after": "7"})) as server:
            connection = self.connect(server)
            connection.request("POST", _PATHS[0], iter([_BODY[:9], _BODY[9:]]))
            response = connection.getresponse()
        self.assertEqual((response.status, response.getheader("retry-after")), (429, "7"))
        self.assertEqual(server.requests[0].body, _BODY)
