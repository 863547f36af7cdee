"""A debuginfod server on loopback, which has the debug file of one program."""

import functools
import http.server
import re
import threading

from harness import TIMEOUT, run
from leaking import shell


class Debuginfod(http.server.ThreadingHTTPServer):
    """Strips `program`, and serves what it took out. It answers only while `answering` is set."""

    def __init__(self, program):
        build_id = re.search(r"Build ID: (\w+)", run(["readelf", "-n", program]).stdout)[1]
        place = f"served/buildid/{build_id}"
        split = f"objcopy --only-keep-debug {program.name} {place}/debuginfo; strip {program.name}"
        shell(f"mkdir -p {place}; {split}", program.parent)
        handler = functools.partial(Handler, directory=program.parent / "served")
        super().__init__(("127.0.0.1", 0), handler)
        self.requests = []
        self.answering = threading.Event()
        self.answering.set()
        self.env = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{self.server_port}",
            "DEBUGINFOD_CACHE_PATH": str(program.parent / "cache"),
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *exception):
        self.answering.set()
        self.shutdown()
        super().__exit__(*exception)


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.answering.wait(TIMEOUT)
        super().do_GET()

    def log_message(self, *_):
        pass
