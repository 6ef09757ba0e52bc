"""`airlock` under a real pseudo-terminal, and a connection to its server that a test can cut."""

import contextlib
import fcntl
import os
import select
import socket
import termios
import threading

from harness.waiting import DEADLINE_SECONDS


class Console:
    def __init__(self, workspace, *arguments, env=None):
        self._outer, self._inner = os.openpty()
        self.resize(30, 100)
        self._before = self._settings()
        self.shown = b""
        self._unread = 0
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self._inner)
        # Only to the processes that it controls does a terminal send SIGWINCH.
        self.process = workspace.spawn(
            *arguments,
            env={"TERM": "vt100", **(env or {})},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **streams,
        )

    def _settings(self):
        return termios.tcgetattr(self._inner), os.get_blocking(self._inner)

    @property
    def is_restored(self):
        return self._settings() == self._before

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._outer, (rows, columns))

    def type(self, text):
        os.write(self._outer, text.encode())

    def expect(self, text, seconds=DEADLINE_SECONDS):
        """Returns what was shown between the last expected text and this one."""
        while (found := self.shown.find(text.encode(), self._unread)) < 0:
            assert select.select([self._outer], [], [], seconds)[0], self.shown[-2000:]
            self.shown += os.read(self._outer, 65536)
        start, self._unread = self._unread, found + len(text.encode())
        return self.shown[start:found].decode()

    def wait(self):
        return self.process.wait(DEADLINE_SECONDS)


class Relay:
    """Passes connections on to wherever the test's server listens at the moment."""

    def __init__(self, api):
        self._api = api
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.drops_answers = False
        url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.env = {"SPACE_API_URL": url, "SPACE_API_TOKEN": api.token}
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(self._api.address())
                except ConnectionError:
                    client.close()
                    continue
                self._sockets += [client, server]
                for ends in [(client, server, False), (server, client, True)]:
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, carries_answers):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if not (carries_answers and self.drops_answers):
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.drops_answers = False

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
