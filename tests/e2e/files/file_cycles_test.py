"""Writes that the guest never synced survive any number of suspends."""

import hashlib
import random

CYCLES = 6
CHECKSUMS = "find . -type f -exec md5sum {} +"


def change_files(files, rng):
    """Changes the model `files`, and returns a script that does the same in the guest."""
    steps = []
    for _ in range(8):
        name, first = f"./f{rng.randrange(10)}", rng.randrange(10**6)
        last = first + rng.randrange(30000)
        data = "".join(f"{number}\n" for number in range(first, last + 1)).encode()
        old, write = files.pop(name, b""), f"seq {first} {last}"
        step, content = rng.choice(
            [
                (f"{write} > {name}", data),
                (f"{write} >> {name}", old + data),
                (f"{write} 1<> {name}", data + old[len(data) :]),
                (f"rm -f {name}", None),
            ]
        )
        steps.append(step)
        if content is not None:
            files[name] = content
    return " && ".join(steps)


def test_files_are_right_after_manual_and_timed_suspends(new_sandbox):
    sandbox, files, rng = new_sandbox(idle_timeout="1h"), {}, random.Random(1)
    sandbox.output_of(["mkdir", "/tmp/files"])

    def assert_files_right(prelude="true"):
        lines = sandbox.output_of(f"{prelude} && {CHECKSUMS}", cwd="/tmp/files", user="root")
        found = {name: digest for digest, name in map(str.split, lines.splitlines())}
        assert found == {name: hashlib.md5(data).hexdigest() for name, data in files.items()}

    for cycle in range(CYCLES):
        sandbox.output_of(change_files(files, rng), cwd="/tmp/files")
        if cycle % 2:
            sandbox.set_timeout(1).expect(200)
            sandbox.await_state("suspended")
            sandbox.set_timeout(3600).expect(200)
        else:
            sandbox.do("suspend")
            sandbox.do("wake")
        assert_files_right()
        assert_files_right("echo 3 > /proc/sys/vm/drop_caches")

    # A cold boot shows that the disk holds them without any help from memory.
    sandbox.do("kill")
    sandbox.do("start")
    assert_files_right()
