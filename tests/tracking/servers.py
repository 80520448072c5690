"""A real MLflow server on loopback, and a relay to it that a test can switch off to make an outage."""

import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import urllib.request
from contextlib import contextmanager, suppress

from machines import wait_for


@contextmanager
def mlflow_server(folder, port):
    """It keeps all that it is sent in its folder."""

    def answers():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=1):
            return True

    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    variables.pop("MLFLOW_TRACKING_URI", None)
    server = subprocess.Popen(
        command, cwd=folder, env=variables, start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        wait_for(answers, 120)
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def held_port():
    """Nothing else can take it, and it refuses every connection until a server listens on it."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextmanager
def relay(port, target):
    """Forwards one port to another. At its end, open connections are cut."""
    closing = threading.Event()

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", target)) as upstream:
                other_end = {self.request: upstream, upstream: self.request}
                while not closing.is_set():
                    for source in select.select(list(other_end), [], [], 0.05)[0]:
                        if not (data := source.recv(1 << 16)):
                            return
                        other_end[source].sendall(data)
                        other_end[source].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = True

    with Server(("127.0.0.1", port), Forward) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield
        finally:
            closing.set()
            server.shutdown()
