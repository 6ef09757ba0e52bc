// The process of a JavaScript kernel. See piped_kernels.py for what it reads and writes.
"use strict";

const fs = require("node:fs");
const inspector = require("node:inspector");
const { createRequire } = require("node:module");
const readline = require("node:readline");
const util = require("node:util");
const vm = require("node:vm");

const replyDescriptor = Number(process.argv[2]);
const session = new inspector.Session();
const post = util.promisify(session.post).bind(session);
const handOver = Symbol.for("airlock.handOver");
let interrupt = () => {};

// The inspector names a value by an id. In a box, since a promise would be awaited on the way.
async function unwrap({ objectId, unserializableValue, value }) {
  const { result: global } = await post("Runtime.evaluate", { expression: "globalThis" });
  await post("Runtime.callFunctionOn", {
    objectId: global.objectId,
    functionDeclaration: "function (value) { this[Symbol.for('airlock.handOver')] = { value }; }",
    arguments: [{ objectId, unserializableValue, value }],
  });
  await post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  return globalThis[handOver];
}

// Only the inspector's mode for consoles allows `await` at the top, and a second `const x`.
async function evaluate(expression) {
  globalThis[handOver] = () =>
    post("Runtime.evaluate", { expression, replMode: true, awaitPromise: true, objectGroup: "cell" });
  const { result, exceptionDetails } = await vm.runInThisContext(
    "globalThis[Symbol.for('airlock.handOver')]()",
    { breakOnSigint: true },
  );
  const { value } = await unwrap(exceptionDetails?.exception ?? result);
  if (exceptionDetails) throw value;
  return value;
}

function resultLine(value) {
  const text = typeof value === "string" ? value : util.inspect(value);
  const line = { type: "result", is_main_result: true, text };
  if (Array.isArray(value) || value?.constructor === Object) {
    try {
      line.json = JSON.parse(JSON.stringify(value));
    } catch {
      // It has a cycle or a BigInt, and so only its text.
    }
  }
  return line;
}

function errorLine(error) {
  if (!util.types.isNativeError(error)) {
    return { type: "error", name: "Error", value: util.inspect(error), traceback: "" };
  }
  const traceback = String(error.stack).split(/\n +at .*\(node:inspector/)[0];
  return { type: "error", name: String(error.name), value: String(error.message), traceback };
}

async function run({ code, lasting, passing }) {
  Object.assign(process.env, lasting);
  const hidden = Object.keys(passing).map((name) => [name, process.env[name]]);
  Object.assign(process.env, passing);
  try {
    const interrupted = new Promise((_, reject) => (interrupt = reject));
    const value = await Promise.race([interrupted, evaluate(code)]);
    return value === undefined ? [] : [resultLine(value)];
  } catch (error) {
    return [errorLine(error)];
  } finally {
    for (const [name, value] of hidden) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  }
}

// The console passes one callback with every line, and a loop can print millions before it yields.
function callerOnNextTick() {
  let latest;
  return (callback) => {
    if (latest?.callback === callback) return void latest.count++;
    const calls = { callback, count: 1 };
    process.nextTick(() => {
      if (latest === calls) latest = undefined;
      while (calls.count--) callback(null);
    });
    latest = calls;
  };
}

// Node's own write keeps state, and goes silent for good if an interrupt lands inside it. And its
// output could still be waiting when the reply is written.
function writeDirectly(stream) {
  const callSoon = callerOnNextTick();
  stream.write = (chunk, ...rest) => {
    // Each time, since a child that shares the pipe can undo it.
    stream._handle.setBlocking(true);
    fs.writeFileSync(stream.fd, chunk, { encoding: rest.find((each) => typeof each === "string") });
    const written = rest.find((each) => typeof each === "function");
    if (written) callSoon(written);
    return true;
  };
}

async function serve() {
  session.connect();
  globalThis.require = createRequire(`${process.cwd()}/`);
  process.on("SIGINT", () => interrupt(new Error("interrupted")));
  process.on("uncaughtException", (error) => console.error(error));
  for (const stream of [process.stdout, process.stderr]) writeDirectly(stream);
  for await (const request of readline.createInterface({ input: process.stdin })) {
    fs.writeFileSync(replyDescriptor, `${JSON.stringify(await run(JSON.parse(request)))}\n`);
  }
  process.exit();
}

serve();
