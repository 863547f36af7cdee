"""An nginx on a Unix socket in the work directory, and a client that loads it and then ends it."""

import contextlib
import os
import signal
import socket
import time

from measure import WORK, Failure

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log /dev/null;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    scgi_temp_path .; uwsgi_temp_path .;
    keepalive_requests 100000000;
    server {
        listen unix:nginx.socket;
        location ~ ^/users/(?<user>[0-9]+)$ { return 200 "$user asked for $arg_field: done\\n"; }
    }
}
"""
COMMAND = ["/usr/sbin/nginx", "-p", ".", "-c", "nginx.conf", "-e", "stderr"]
REQUEST = b"GET /users/%d?field=name HTTP/1.1\r\nHost: bench\r\nAccept: */*\r\n\r\n"
CONNECTIONS = 8
PIPELINED = 50


def connect(process):
    """The path goes through /proc, since that of the work directory may be too long."""
    path = f"/proc/{process.pid}/cwd/nginx.socket"
    client = socket.socket(socket.AF_UNIX)
    while client.connect_ex(path):
        if process.poll() is not None:
            raise Failure("nginx did not start")
        time.sleep(0.001)
    return client


def read_answers(client):
    answers = b""
    while answers.count(b": done\n") < PIPELINED:
        if not (more := client.recv(1 << 16)):
            raise Failure("nginx closed a connection")
        answers += more
    return answers


def load(process, requests):
    """Keeps several connections busy with pipelined requests, and returns the answers' length."""
    batch = b"".join(REQUEST % user for user in range(PIPELINED))
    length = 0
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(process)) for _ in range(CONNECTIONS)]
        stack.callback(lambda: os.kill(int((WORK / "nginx.pid").read_text()), signal.SIGQUIT))
        for _ in range(requests // PIPELINED // CONNECTIONS):
            for client in clients:
                client.sendall(batch)
            length += sum(len(read_answers(client)) for client in clients)
    return b"%d bytes of answers\n" % length
