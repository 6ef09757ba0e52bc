import signal
import socket

PORT = 49999


def main() -> None:
    # First of all, so that a client waits while the imports load, and is not turned away.
    listener = socket.create_server(("127.0.0.1", PORT), backlog=256)
    listener.setblocking(False)
    # A shell's background job ignores these, and the kernels would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)

    import asyncio

    from .server import serve

    asyncio.run(serve(listener))


main()
