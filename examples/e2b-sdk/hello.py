"""A program for E2B. To run it on Airlock: eval "$(airlock env)"; pip install e2b"""

from e2b import Sandbox


def main() -> None:
    with Sandbox.create() as sandbox:
        sandbox.files.write("hello.js", "console.log('Hello from', process.platform)")
        sandbox.pause()
        sandbox.connect()
        print(sandbox.commands.run("node hello.js").stdout, end="")


if __name__ == "__main__":
    main()
