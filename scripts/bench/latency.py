"""A loopback TCP relay that adds the round trip of a real network."""

import contextlib
import queue
import socket
import socketserver
import threading
import time
from collections.abc import Iterator


@contextlib.contextmanager
def delayed(port: int, round_trip: float) -> Iterator[int]:
    """Yield a port that leads to `port`, `round_trip` seconds away. Bandwidth is not limited."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            time.sleep(round_trip)  # a real TCP handshake takes one
            with socket.create_connection(("127.0.0.1", port)) as server:
                answers = threading.Thread(target=_carry, args=(server, self.request, round_trip / 2), daemon=True)
                answers.start()
                _carry(self.request, server, round_trip / 2)
                answers.join()

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


def _carry(source: socket.socket, destination: socket.socket, delay: float) -> None:
    """Copy one direction. Reading goes on while earlier bytes wait, so delays overlap as they do on a wire."""
    destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    in_flight: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def receive() -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 20):
                in_flight.put((time.monotonic() + delay, chunk))
        in_flight.put((0, b""))

    threading.Thread(target=receive, daemon=True).start()
    with contextlib.suppress(OSError):
        while True:
            arrival, chunk = in_flight.get()
            if not chunk:
                break
            time.sleep(max(0, arrival - time.monotonic()))
            destination.sendall(chunk)
        destination.shutdown(socket.SHUT_WR)
