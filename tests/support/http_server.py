"""A file server on loopback with range requests, a request log and injected failures."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server, path = self.server, Path(self.translate_path(self.path))
        server.requests.append((self.command, self.path))
        if status := server.get_failure(self):
            return self.send_error(status)
        if path.is_dir() and server.has_listing:
            return getattr(SimpleHTTPRequestHandler, f"do_{self.command}")(self)
        if not path.is_file():
            return self.send_error(404)
        file_status = path.stat()
        start, stop, size = 0, file_status.st_size, file_status.st_size
        is_ranged = server.has_ranges and "Range" in self.headers
        self.send_response(206 if is_ranged else 200)
        if is_ranged:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            start, stop = int(first), min(int(last) + 1, size)
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        if server.has_etags:
            version = f"{file_status.st_mtime_ns}:{file_status.st_ctime_ns}".encode()
            self.send_header("ETag", f'"{hashlib.sha1(version).hexdigest()}"')
        self.send_header("Content-Type", self.guess_type(path))
        self.send_header("Content-Length", str(stop - start))
        self.end_headers()
        if self.command == "GET":
            with path.open("rb") as file:
                file.seek(start)
                server.body_sizes.append(stop - start)
                self.wfile.write(file.read(stop - start))

    do_HEAD = do_GET


class FileServer(ThreadingHTTPServer):
    """Serves `root` inside a `with` block. `get_failure(handler)` may return an error status."""

    has_listing, has_ranges, has_etags = False, True, True

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=root))
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.body_sizes = [], []
        self.get_failure = lambda handler: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # a client closed its connection
