"""`airlock mcp`, through the official client and line by line."""

import asyncio
import base64
import json
import subprocess

import jsonschema
import pytest
from mcp import Client, StdioServerParameters

from harness.api import unique
from harness.images import Template
from harness.vms import processes_in
from harness.waiting import DEADLINE_SECONDS, wait_until


class Assistant:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def failure(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text


@pytest.fixture
def converse(workspace, api):
    def run(conversation, *flags, env=api.settings):
        async def connect():
            command = StdioServerParameters(
                command=str(workspace.binary), args=["mcp", *flags], env=workspace.env | env
            )
            async with Client(command) as client:
                await conversation(Assistant(client))

        asyncio.run(connect())

    return run


class Lines:
    def __init__(self, workspace, api):
        self.process = workspace.spawn("mcp", env=api.settings, stdin=subprocess.PIPE)

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, method, params=None, **fields):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **fields}
        self.write(json.dumps(message).encode() + b"\n")

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def assert_it_answers(self):
        self.send("ping", id="ping")
        assert self.receive() == {"jsonrpc": "2.0", "id": "ping", "result": {}}


@pytest.fixture
def lines(workspace, api):
    return Lines(workspace, api)


def test_with_no_server_an_assistant_gets_one_that_ends_with_it(workspace, converse):
    async def conversation(assistant):
        call = assistant.call
        for tool in (await assistant.client.list_tools()).tools:
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert all(each["description"] for each in tool.input_schema["properties"].values())

        made = await call("create_sandbox", name="box", env={"WORD": "hello"})
        assert made["state"] == "running"
        await call("write_file", sandbox="box", path="new/say.sh", content="echo $WORD é")
        [child] = (await call("fork_sandbox", sandbox="box"))["sandboxes"]
        assert (await call("delete_sandbox", sandbox="box"))["state"] == "deleted"
        assert (await call("list_sandboxes"))["sandboxes"] == [child]

        run = {"sandbox": child["id"], "command": "sh new/say.sh"}
        await call("suspend_sandbox", sandbox=child["id"])
        assert "wake_sandbox" in await assistant.failure("run_command", **run)
        await call("wake_sandbox", sandbox=child["id"])
        assert (await call("run_command", **run))["stdout"] == "hello é\n"
        assert processes_in(workspace.temp)

    converse(conversation, env={})
    assert (processes_in(workspace.temp), list(workspace.temp.iterdir())) == ([], [])


def test_an_assistant_undoes_its_mistake(converse):
    async def conversation(assistant):
        call = assistant.call
        box = {"sandbox": (await call("create_sandbox", steps=True))["id"]}
        await call("write_file", **box, path="/tmp/notes", content="draft")
        await call("run_command", **box, command="rm /tmp/notes; exit 4")
        *_, written, removed = (await call("list_steps", **box))["steps"]
        assert (written["after"], removed["exit_code"]) == ("(changed /tmp/notes)", 4)
        assert (
            "\n-draft\n" in (await call("diff_steps", **box, **{"from": written["step"]}))["diff"]
        )
        [copy] = (await call("fork_sandbox", **box, step=written["step"]))["sandboxes"]
        rewound = await call("rewind_sandbox", **box, step=written["step"])
        assert rewound["previous_step"] == removed["step"]
        for each in (copy["id"], box["sandbox"]):
            assert (await call("read_file", sandbox=each, path="/tmp/notes"))["content"] == "draft"
            await call("delete_sandbox", sandbox=each)

    converse(conversation)


def test_an_assistant_edits_keeps_a_shell_and_links_to_a_port(converse, sandbox):
    async def conversation(assistant):
        box = {"sandbox": sandbox.id}
        file = box | {"path": f"/tmp/{unique()}"}
        await assistant.call("write_file", **file, content="a\r\nb\r\nb\r\n")
        assert "2 times" in await assistant.failure("edit_file", **file, old_text="b", new_text="c")
        await assistant.call("edit_file", **file, old_text="a\nb", new_text="x\ny")
        assert (await assistant.call("read_file", **file))["content"] == "x\r\ny\r\nb\r\n"

        await assistant.call("run_command", **box, shell="main", command="cd /etc; n=4")
        ran = await assistant.call("run_command", **box, shell="main", command="pwd; exit $n")
        assert (ran["stdout"], ran["exit_code"]) == ("/etc\n", 4)
        assert "8123-" in (await assistant.call("link_to_port", **box, port=8123))["url"]

    converse(conversation)


def test_commands_are_bounded(converse, sandbox):
    async def conversation(assistant):
        def run(command, **more):
            return assistant.call("run_command", sandbox=sandbox.id, command=command, **more)

        assert await run("cat; pwd >&2; exit 3", stdin="fed", cwd="/tmp") == {
            "exit_code": 3,
            "stdout": "fed",
            "stderr": "/tmp\n",
            "truncated": False,
        }
        long = await run("cat; seq 100000", max_output_bytes=14)
        assert long["stdout"] == "1\n2\n3\n4\n[588881 bytes left out]\n100000\n"
        assert long["truncated"]
        assert (await run("printf '\\377'"))["stdout"] == "\ufffd"
        late = await assistant.failure(
            "run_command", sandbox=sandbox.id, command="sleep 100", timeout_seconds=1
        )
        assert json.loads(late)["exit_code"] == 124

    converse(conversation)


def test_files_are_read_in_parts_and_in_binary(converse, sandbox, top):
    async def conversation(assistant):
        def call(tool, name, **more):
            return assistant.call(tool, sandbox=sandbox.id, path=f"{top}/{name}", **more)

        await call("write_file", "text", content="abc日本")
        parts = [await call("read_file", "text", offset=at, max_bytes=5) for at in (0, 3, 6, 9)]
        assert [(part["content"], part["next_offset"]) for part in parts] == [
            ("abc", 3),
            ("日", 6),
            ("本", None),
            ("", None),
        ]
        binary = {"content": base64.b64encode(bytes(range(256))).decode(), "encoding": "base64"}
        await call("write_file", "binary", **binary)
        assert await call("read_file", "binary") == binary | {
            "path": f"{top}/binary",
            "next_offset": None,
        }
        assert (await call("list_files", ""))["entries"] == [
            {"path": f"{top}/binary", "type": "file", "size_bytes": 256},
            {"path": f"{top}/text", "type": "file", "size_bytes": 9},
        ]

    converse(conversation)


def test_all_tools_agree_on_the_folder(converse, api, new_sandbox):
    template = Template(api, f"work-{unique()}", snapshot=False)
    template.build(dockerfile={"text": "FROM seed\nWORKDIR /workspace"})
    box = {"sandbox": new_sandbox(template=template.name).id}

    def conversation_in(folder):
        async def conversation(assistant):
            def call(tool, **arguments):
                return assistant.call(tool, **box, **arguments)

            file = f"{folder}/a.sh"
            assert (await call("write_file", path="./a.sh", content="pwd"))["path"] == file
            assert (await call("run_command", command="sh a.sh"))["stdout"] == f"{folder}\n"
            assert (await call("run_command", command="sh a.sh", cwd="."))["exit_code"] == 0
            assert (await call("read_file", path="a.sh"))["path"] == file
            assert [each["path"] for each in (await call("list_files"))["entries"]] == [file]

        return conversation

    converse(conversation_in("/workspace"))
    converse(conversation_in("/workspace/below"), "--cwd", "below")
    converse(conversation_in("/tmp/other"), "--cwd", "/tmp/other")


def test_mistakes_are_results_that_name_them(converse, sandbox):
    box = {"sandbox": sandbox.id}
    mistakes = [
        ("run_command", box, "command is required"),
        ("run_command", box | {"command": ["ls"]}, "command must be a string"),
        ("run_command", box | {"command": "ls", "timeout": 5}, "no argument 'timeout'"),
        ("run_command", box | {"command": "ls", "timeout_seconds": 0}, "from 1 to 3600"),
        ("run_command", box | {"command": "ls", "cwd": "/absent"}, "does not exist"),
        ("read_file", box | {"path": "/etc/shadow"}, "Permission denied"),
        ("write_file", box | {"path": "f", "content": "!", "encoding": "base64"}, "base64"),
        ("create_sandbox", {"env": {"A": 1}}, "an object of strings"),
        ("delete_sandbox", {"sandbox": "nope"}, "no sandbox 'nope'"),
    ]

    async def conversation(assistant):
        for tool, arguments, words in mistakes:
            assert words in await assistant.failure(tool, **arguments)

    converse(conversation)


def test_it_answers_pings_during_a_call_and_a_cancellation_kills_the_command(lines, sandbox):
    command = f"sleep 1000 # {unique()}"

    def is_running():
        return any(command in each["command"] for each in sandbox.processes())

    arguments = {"sandbox": sandbox.id, "command": command, "timeout_seconds": 3600}
    lines.send("tools/call", {"name": "run_command", "arguments": arguments}, id=1)
    wait_until(is_running, "the command runs")
    lines.assert_it_answers()
    lines.send("notifications/cancelled", {"requestId": 1})
    wait_until(lambda: not is_running(), "the command has ended")

    # A call that is under way when the input ends is still answered, and the cancelled one never.
    lines.send("tools/call", {"name": "list_sandboxes"}, id=2)
    rest, _ = lines.process.communicate(timeout=DEADLINE_SECONDS)
    assert ([json.loads(line)["id"] for line in rest.splitlines()], lines.process.returncode) == (
        [2],
        0,
    )


def test_a_command_in_a_sandbox_that_sleeps_says_so_and_returns(lines, new_sandbox):
    sandbox = new_sandbox()
    # Its timeout stands still with the guest, and the call's does not.
    arguments = {"sandbox": sandbox.id, "command": "echo hi; sleep 1000", "timeout_seconds": 8}
    call = {"name": "run_command", "arguments": arguments, "_meta": {"progressToken": "token"}}
    lines.send("tools/call", call, id=1)
    (process,) = wait_until(sandbox.processes, "the command runs")
    sandbox.existing_command(process["process_id"]).attach().read_until_stdout(b"hi\n").close()
    sandbox.do("pause")

    reports = []
    while "result" not in (message := lines.receive()):
        reports.append(message["params"])
    assert [(each["progressToken"], each["progress"]) for each in reports] == [
        ("token", number + 1) for number in range(len(reports))
    ]
    for told in ("hi", "the sandbox is paused", "still at work, after 5 s"):
        assert any(each["message"].startswith(told) for each in reports), reports
    result = message["result"]
    assert result["isError"]
    assert "wake_sandbox" in result["structuredContent"]["error"]
    assert result["structuredContent"]["stdout"] == "hi\n"


def test_bad_messages_get_errors_and_the_next_is_served(lines):
    for line, code in [
        (b"{", -32700),
        (b"[" * 100_000, -32700),
        (b"[]", -32600),
        (b'{"id": 1, "method": "ping"}', -32600),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "absent"}', -32601),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": 1}}', -32602),
    ]:
        lines.write(line + b"\r\n")
        assert lines.receive()["error"]["code"] == code
    lines.write(b"x" * (9 << 20))
    assert "8 MiB" in lines.receive()["error"]["message"]
    lines.write(b"still the same line\n")
    lines.assert_it_answers()
