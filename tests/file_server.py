"""A web server on the loopback interface, which serves bytes and can misbehave."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path[1:]
        if name not in server.files:
            self.send_error(404)
            return
        if server.is_like_codalab and "Range" in self.headers:
            self.send_error(400)
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * server.serves_ranges
        server.starts.append(start)
        content = server.files[name][start:]
        if not content:
            self.send_error(416)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Type", "text/html" if content[:6] == b"<html>" else "data/any")
        if not server.is_like_codalab:
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: server.hangs_up_after])

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


class FileServer(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.starts, self.serves_ranges, self.hangs_up_after = {}, [], True, None
        self.is_like_codalab = False  # which refuses ranges, and sends no length
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
