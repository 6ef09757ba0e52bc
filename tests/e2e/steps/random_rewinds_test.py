"""Random steps in random order, across crashes of the server."""

import os
import random

import pytest

SEED = int(os.environ.get("AIRLOCK_TEST_SEED", "1"))
ROUNDS = 14
# It keeps the words that it is told in its own memory alone.
KEEPER = """
words=
while read -r word < /tmp/ask; do
  words="$words $word"
  echo $$ $words > /tmp/answer
done
"""
START = f"mkfifo /tmp/ask /tmp/answer; setsid sh -c '{KEEPER}' >/dev/null 2>&1 &"


def add_word(sandbox, word):
    """Returns the keeper's pid, and the words that a process, memory and the disk hold."""
    script = f"""
    echo {word} > /tmp/ask; cat /tmp/answer
    for file in /dev/shm/words words; do echo {word} >> $file; echo $(cat $file); done"""
    (pid, *kept), memory, disk = map(str.split, sandbox.output_of(script).splitlines())
    return pid, kept, memory, disk


@pytest.mark.lab
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_files_memory_and_processes_are_as_they_were(workspace):
    dice = random.Random(SEED)
    server = workspace.serve()
    sandbox = server.api.create(steps=True)
    sandbox.output_of(START)
    pid, words, *_ = add_word(sandbox, "first")
    words_by_step = {sandbox.current_step(): words}

    for number in range(ROUNDS):
        if number % 3 != 0:
            step = dice.choice(list(words_by_step))
            words = words_by_step[step]
            operation = sandbox.begin("rewind", step=step)
            if dice.random() < 0.4:
                server.crash_and_restart()
            assert server.api.await_operation(operation)["state"] == "succeeded"
        words = [*words, f"word{number}"]
        assert add_word(sandbox, words[-1]) == (pid, words, words, words)
        if dice.random() < 0.3:  # While the step is being taken.
            server.crash_and_restart()
        step = sandbox.current_step()
        assert step not in words_by_step
        words_by_step[step] = words

    for step in dice.sample(list(words_by_step), 3):
        (child,) = sandbox.fork(at=step, steps=False)
        words = [*words_by_step[step], "fork"]
        assert add_word(child, "fork") == (pid, words, words, words)
        child.delete()
