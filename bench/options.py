"""The flags that scripts/bench and scripts/soak share."""

import argparse
import os
import signal


def add_host_flags(parser: argparse.ArgumentParser) -> None:
    for flag, choices in (("vmm", ("qemu", "firecracker")), ("accel", ("kvm", "tcg"))):
        variable = f"AIRLOCK_{flag.upper()}"
        parser.add_argument(
            f"--{flag}",
            type=str.lower,
            choices=("auto", *choices),
            default=os.environ.get(variable) or "auto",
            help=f"as for `airlock serve` (default: {variable}, or auto)",
        )


def host_flags(options: argparse.Namespace) -> list[str]:
    return ["--vmm", options.vmm, "--accel", options.accel]


def clean_up_on_signals() -> None:
    """VMs outlive their server, so an end must unwind as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
