import assert from "node:assert/strict";
import { mkdir, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { BuildError, Sandbox, Template, waitForFile } from "e2b";

const name = `built-${crypto.randomUUID()}`;
const size = { cpuCount: 1, memoryMB: 512 };

test("a template is built, tagged and used", async () => {
  await mkdir("context/src", { recursive: true });
  await writeFile("context/src/a.txt", "copied\n");
  const template = Template({ fileContextPath: `${process.cwd()}/context` })
    .fromTemplate("seed")
    .copy("src/*.{txt,md}", "texts", { resolveSymlinks: true, gzip: false })
    .setEnvs({ WHO: "$USER" })
    .setStartCmd("cat texts/a.txt >started", waitForFile("started"));
  const log = [];
  const info = await Template.build(template, `${name}:v1`, {
    ...size,
    onBuildLogs: (entry) => log.push(entry.message),
  });
  assert.ok(log.includes("[2/3] ENV WHO"));
  assert.equal((await Template.assignTags(`${name}:v1`, "default")).buildId, info.buildId);
  await Template.removeTags(name, "v1");
  assert.deepEqual((await Template.getTags(name)).map((each) => each.tag), ["default"]);
  assert.equal(await Template.exists(name), true);

  const sandbox = await Sandbox.create(name);
  assert.equal((await sandbox.commands.run("cat started; echo $WHO")).stdout, "copied\nuser\n");
  await sandbox.kill();
});

test("a failure is a BuildError with the server's sentence", async () => {
  const error = await Template.build(Template().fromTemplate("absent"), name, size).catch((e) => e);
  assert.ok(error instanceof BuildError);
  assert.match(error.message, /no template 'absent'/);
});
