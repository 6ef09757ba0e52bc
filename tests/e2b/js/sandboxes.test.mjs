import assert from "node:assert/strict";
import { after, test } from "node:test";
import { CommandExitError, Sandbox, TimeoutError } from "e2b";

const metadata = { "group & é": `a b+c%20=${crypto.randomUUID()}` };
const sandbox = await Sandbox.create("seed", { metadata, envs: { A: "sandbox" } });
after(() => sandbox.kill());

test("a command gives its output and exit code", async () => {
  const error = await sandbox.commands.run("echo $A; echo err >&2; exit 3").catch((e) => e);
  assert.ok(error instanceof CommandExitError);
  assert.deepEqual([error.stdout, error.stderr, error.exitCode], ["sandbox\n", "err\n", 3]);
});

test("a character split between chunks arrives whole", async () => {
  const text = String.raw`for b in 342 202 254 360 237 230 200; do printf \\$b; sleep 0.05; done`;
  assert.equal((await sandbox.commands.run(text)).stdout, "€😀");
});

test("a timeout is reported as one", async () => {
  await assert.rejects(sandbox.commands.run("sleep 600", { timeoutMs: 500 }), TimeoutError);
});

test("a background command outlives a pause, and takes input", async () => {
  const first = await sandbox.commands.run("cat", { background: true, stdin: true });
  await first.disconnect();
  assert.equal(await sandbox.pause(), true);
  assert.equal(await sandbox.isRunning(), false);

  const resumed = await Sandbox.connect(sandbox.sandboxId);
  assert.ok((await resumed.commands.list()).some((each) => each.pid === first.pid));
  const second = await resumed.commands.connect(first.pid);
  await resumed.commands.sendStdin(first.pid, "after");
  await resumed.commands.closeStdin(first.pid);
  assert.equal((await second.wait()).stdout, "after");
});

test("a terminal takes keys and a new size", async () => {
  const shown = [];
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData: (d) => shown.push(d) });
  await sandbox.pty.resize(terminal.pid, { cols: 111, rows: 31 });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("echo size=$(stty size); exit\n"));
  await terminal.wait();
  assert.match(Buffer.concat(shown).toString(), /size=31 111/);
});

test("it is listed, with its timeout and metrics", async () => {
  await sandbox.setTimeout(24 * 3600 * 1000);
  const [info, ...others] = await Sandbox.list({ query: { metadata } }).nextItems();
  assert.deepEqual([info.sandboxId, info.metadata, others], [sandbox.sandboxId, metadata, []]);
  assert.ok(info.endAt - Date.now() > 23 * 3600 * 1000);
  assert.ok((await sandbox.getMetrics()).at(-1).memUsed > 0);
});

test("a snapshot and a fork start from its state", async () => {
  await sandbox.commands.run("echo kept >file");
  const { snapshotId } = await sandbox.createSnapshot();
  for (const copy of [await Sandbox.create(snapshotId), ...(await sandbox.fork())]) {
    assert.equal((await copy.commands.run("cat file")).stdout, "kept\n");
    const lost = (await copy.commands.run("sleep 600", { background: true })).wait();
    await Promise.all([copy.kill(), assert.rejects(lost, /sandbox/i)]);
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), false);
});

test("a rule that cannot be served is refused in a sentence", async () => {
  const network = { rules: { "*": [{ transform: { headers: { a: "b" } } }] } };
  await assert.rejects(Sandbox.create("seed", { network }), /network.rules needs a domain/);
});
