"""A local stand-in for an OpenAI-compatible endpoint, and the server loop that download tests share."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def chat_server(reply):
    """`reply` maps a prompt to a text, a (text, finish reason) pair or an HTTP status. Yields the URL and requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request)
            content = request["messages"][0]["content"]
            result = reply(content if isinstance(content, str) else content[-1]["text"])
            text, reason = result if isinstance(result, tuple) else (result, "stop")
            body = {"choices": [{"index": 0, "finish_reason": reason, "message": {"content": text}}]}
            self.send_response(result if isinstance(result, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with serving(Handler) as url:
        yield f"{url}/v1", requests
