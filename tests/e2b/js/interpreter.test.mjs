import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";

const sandbox = await Sandbox.create({ envs: { A: "sandbox" } });
after(() => sandbox.kill());

test("Python keeps its state, and its output arrives whole", async () => {
  await sandbox.runCode("import os; text = '€😀' * 50_000");
  const execution = await sandbox.runCode("print(text); os.environ['A'] + os.environ['B']", {
    envs: { B: " and call" },
  });
  assert.equal(execution.logs.stdout.join(""), `${"€😀".repeat(50_000)}\n`);
  assert.equal(execution.text, "sandbox and call");
});

test("a data frame and an error come through", async () => {
  const code = "import pandas; display(pandas.DataFrame({'n': [1, 2]})); 1 / 0";
  const { results, error } = await sandbox.runCode(code);
  assert.deepEqual(results[0].data, { n: [1, 2] });
  assert.equal(error.name, "ZeroDivisionError");
});

test("a JavaScript context awaits, requires, and declares again", async () => {
  const context = await sandbox.createCodeContext({ language: "javascript", cwd: "/tmp" });
  const run = (code) => sandbox.runCode(code, { context });
  await run("const place = await require('node:fs/promises').realpath('.')");
  assert.deepEqual((await run("({ place })")).results[0].json, { place: "/tmp" });
  assert.equal((await run("const place = 2; place + 1")).text, "3");
  const { error } = await run("throw new RangeError('too far')");
  assert.deepEqual([error.name, error.value], ["RangeError", "too far"]);

  await sandbox.removeCodeContext(context);
  const left = await sandbox.listCodeContexts();
  assert.deepEqual(left.map(({ language }) => language), ["python"]);
});
