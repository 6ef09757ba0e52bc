"""Tries several fixes from one step of a sandbox, and keeps the copy whose tests pass.

It needs `airlock` and a running server. An agent would ask its model for the fixes.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

PROGRAM = """
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
"""
TESTS = (
    "from stats import median; assert median([3, 1, 2]) == 2; assert median([1, 2, 3, 4]) == 2.5"
)
FIXES = [
    "ordered[middle - 1]",
    "(ordered[middle] + ordered[~middle]) / 2",
    "(ordered[middle] + ordered[middle - 1]) / 2",
]


def airlock(*arguments: str, text: str = "") -> str:
    command = ["airlock", *arguments]
    return subprocess.check_output(command, input=text, text=True).strip()


def passes_with(sandbox: str, fix: str) -> bool:
    program = PROGRAM.replace("return ordered[middle]", f"return {fix}")
    airlock("exec", "-i", sandbox, "tee", "stats.py", text=program)
    tests = ["airlock", "exec", sandbox, "python3", "-c", TESTS]
    return subprocess.run(tests, capture_output=True, check=False).returncode == 0


def main() -> int:
    sandbox = airlock("create", "--steps")
    unwanted = [sandbox]
    try:
        airlock("exec", "-i", sandbox, "tee", "stats.py", text=PROGRAM)
        prepared = json.loads(airlock("steps", sandbox, "--json"))[-1]["number"]
        airlock("exec", sandbox, "rm", "stats.py")  # A wrong turn, which the search leaves behind.

        copies = airlock("fork", sandbox, "--at", str(prepared), "--count", str(len(FIXES))).split()
        unwanted += copies
        with ThreadPoolExecutor() as pool:
            verdicts = list(pool.map(passes_with, copies, FIXES))
        for fix, passes in zip(FIXES, verdicts, strict=True):
            print("passes:" if passes else "fails:", fix)
        if not any(verdicts):
            return 1
        winner = copies[verdicts.index(True)]
        unwanted.remove(winner)
        print(f"The fix is in {winner}")
        return 0
    finally:
        airlock("rm", *unwanted)


if __name__ == "__main__":
    sys.exit(main())
