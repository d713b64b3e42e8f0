"""A local HTTP service that notes when each request arrives, and can refuse a path's first ones."""

import threading
import time
from bisect import bisect_right
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        service = self.server
        with service.lock:
            service.arrivals.append(time.monotonic())
            service.requests[self.path] += 1
            is_refused = service.requests[self.path] <= service.refusals
        self.send_response(503 if is_refused else 200)
        self.end_headers()
        self.wfile.write(self.path[1:].encode())

    def log_message(self, *_):
        pass


class Service(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, refusals=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refusals = refusals
        self.arrivals = []
        self.requests = Counter()
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Callers get killed."""

    def most_within(self, seconds):
        times = self.arrivals
        return max(bisect_right(times, start + seconds) - at for at, start in enumerate(times))

    def getter(self):
        url = self.url

        def get(n):
            import urllib.request

            opener = urllib.request.OpenerDirector()
            opener.add_handler(urllib.request.HTTPHandler())
            with opener.open(f"{url}/{n}") as reply:
                if reply.status != 200:
                    raise ConnectionError(reply.status)
                return int(reply.read())

        return get
