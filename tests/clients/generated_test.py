"""Clients that OpenAPI Generator makes from the server's documents compile, and run a command."""

import base64
import json
import os
import subprocess
import sys

import pytest

from harness.api import unique
from harness.contract import ROOT

TOOLS = ROOT / "build/client-tools"
GENERATOR = TOOLS / "python/openapi_generator_cli/openapi-generator.jar"

# Each creates a sandbox and a command, and prints the command's stream.
PYTHON = """
import os, sys
from openapi_client import ApiClient, Configuration, DefaultApi
from openapi_client import CreateCommandRequest, CreateSandboxRequest

def client(token):
    return DefaultApi(ApiClient(Configuration(os.environ["URL"], access_token=token)))

api, key = client(os.environ["TOKEN"]), os.environ["KEY"]
made = api.create_sandbox(key, CreateSandboxRequest(template="seed"), prefer="wait=90")
assert api.get_sandbox(made.sandbox_id).state == "running"
command = api.create_command(key, made.sandbox_id, CreateCommandRequest(command=["echo", "hello"]))
attached = client(command.attach.token)
stream = attached.stream_session_events_without_preload_content(command.session_id)
sys.stdout.buffer.write(stream.read())
api.delete_sandbox(key, made.sandbox_id)
"""
TYPESCRIPT = """
import { Configuration, DefaultApi } from "./index";
declare const process: { env: Record<string, string> };

const client = (accessToken: string) =>
  new DefaultApi(new Configuration({ basePath: process.env.URL, accessToken }));

async function main() {
  const api = client(process.env.TOKEN);
  const idempotencyKey = process.env.KEY;
  const { sandboxId } = await api.createSandbox(
    { idempotencyKey, createSandboxRequest: { template: "seed" }, prefer: "wait=90" });
  if ((await api.getSandbox({ sandboxId })).state !== "running") throw new Error("it does not run");
  const command = await api.createCommand(
    { idempotencyKey, sandboxId, createCommandRequest: { command: ["echo", "hello"] } });
  const stream = await client(command.attach!.token).streamSessionEventsRaw(command);
  console.log(await stream.raw.text());
  await api.deleteSandbox({ idempotencyKey, sandboxId });
}
main();
"""
GO = """
package main

import ("context"; "io"; "os"; sdk "example.test/generated/client")

func must(err error) { if err != nil { panic(err) } }

func as(token string) context.Context {
    return context.WithValue(context.Background(), sdk.ContextAccessToken, token)
}

func main() {
    settings := sdk.NewConfiguration()
    settings.Servers = sdk.ServerConfigurations{{URL: os.Getenv("URL")}}
    api := sdk.NewAPIClient(settings).DefaultAPI
    key, caller := os.Getenv("KEY"), as(os.Getenv("TOKEN"))
    request := sdk.NewCreateSandboxRequest()
    request.SetTemplate("seed")
    made, _, err := api.CreateSandbox(caller).IdempotencyKey(key).Prefer("wait=90").
        CreateSandboxRequest(*request).Execute()
    must(err)
    sandbox, _, err := api.GetSandbox(caller, made.SandboxId).Execute()
    must(err)
    if sandbox.State != "running" { panic(sandbox.State) }
    command, _, err := api.CreateCommand(caller, made.SandboxId).IdempotencyKey(key).
        CreateCommandRequest(*sdk.NewCreateCommandRequest([]string{"echo", "hello"})).Execute()
    must(err)
    // The client decodes no event stream, but leaves its body readable.
    _, stream, _ := api.StreamSessionEvents(as(command.GetAttach().Token), command.SessionId).
        Execute()
    _, err = io.Copy(os.Stdout, stream.Body)
    must(err)
    _, _, err = api.DeleteSandbox(caller, made.SandboxId).IdempotencyKey(key).Execute()
    must(err)
}
"""
TSC = [TOOLS / "js/node_modules/.bin/tsc", "--strict", "--target", "es2020", "--module", "commonjs"]
LANGUAGES = {
    "python": ("main.py", PYTHON, [[sys.executable, "main.py"]]),
    "typescript-fetch": ("main.ts", TYPESCRIPT, [[*TSC, "main.ts"], ["node", "main.js"]]),
    "go": ("main/main.go", GO, [["go", "mod", "tidy"], ["go", "run", "./main"]]),
}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("document", ["openapi.json", "openapi-m1.json"])
def test_a_generated_client_runs_a_command(api, tmp_path, document, language):
    (tmp_path / document).write_bytes(api.get(f"/{document}").body)
    name, program, commands = LANGUAGES[language]
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(program)
    generate = ["java", "-jar", GENERATOR, "generate", "-g", language, "-i", document]
    generate += ["--git-host=example.test", "--git-user-id=generated", "--git-repo-id=client"]
    generate += ["--global-property=apiTests=false,modelTests=false,apiDocs=false,modelDocs=false"]
    env = os.environ | {"URL": api.settings["SPACE_API_URL"] + "/v1", "TOKEN": api.token}
    env |= {"KEY": unique(), "PYTHONPATH": str(TOOLS / "python"), "NO_PROXY": "127.0.0.1"}
    for command in (generate, *commands):
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    events = [
        json.loads(line[6:]) for line in done.stdout.splitlines() if line.startswith("data: ")
    ]
    by_type = {event["type"]: event for event in events}
    assert base64.b64decode(by_type["stdout"]["data_base64"]) == b"hello\n"
    assert by_type["process_exited"]["exit_code"] == 0
