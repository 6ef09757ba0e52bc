"""Counts the programs that a server starts, by the kernel's process events. It needs root."""

import contextlib
import socket
import struct

NETLINK_CONNECTOR, CN_IDX_PROC, CN_VAL_PROC, PROC_CN_MCAST_LISTEN = 11, 1, 1, 1
NLMSG_DONE, SO_RCVBUFFORCE = 3, 33
FORK, EXEC = 1, 2
# An event follows a netlink header and a connector header.
EVENT = struct.Struct("36x I 12x 4I")


@contextlib.contextmanager
def programs_started_by(pid):
    """Yields a list, which afterwards has a pid for each exec by the process's new descendants."""
    started, family = [], {pid}
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_CONNECTOR) as events:
        events.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 2**24)
        events.bind((0, CN_IDX_PROC))
        listen = struct.pack("4I2HI", CN_IDX_PROC, CN_VAL_PROC, 0, 0, 4, 0, PROC_CN_MCAST_LISTEN)
        events.send(struct.pack("I2H2I", 16 + len(listen), NLMSG_DONE, 0, 0, 0) + listen)
        yield started
        # If events were lost, this raises another error.
        with contextlib.suppress(BlockingIOError):
            while True:
                kind, _, process, _, child = EVENT.unpack_from(
                    events.recv(256, socket.MSG_DONTWAIT)
                )
                if process in family and kind == FORK:
                    family.add(child)
                elif process in family and kind == EXEC:
                    started.append(process)
