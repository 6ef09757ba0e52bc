import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";
import { FileNotFoundError, InvalidArgumentError, Sandbox } from "e2b";

const sandbox = await Sandbox.create("seed");
const { files } = sandbox;
after(() => sandbox.kill());

test("files are written, listed, moved and removed", async () => {
  const written = await files.write(
    [
      { path: "top/b é+", data: "text" },
      { path: "top/a/empty", data: new ArrayBuffer(0) },
    ],
    { metadata: { from: "js" } },
  );
  assert.deepEqual(
    written.map((each) => each.path),
    ["/home/user/top/b é+", "/home/user/top/a/empty"],
  );
  assert.deepEqual(
    (await files.list("top", { depth: 2 })).map((each) => [each.name, each.type, each.owner]),
    [
      ["a", "dir", "user"],
      ["empty", "file", "user"],
      ["b é+", "file", "user"],
    ],
  );
  assert.equal(await files.read("top/b é+"), "text");
  assert.equal(await files.read("top/a/empty"), "");
  const moved = await files.rename("top/b é+", "top/c/d");
  assert.deepEqual([moved.size, moved.metadata], [4, { from: "js" }]);
  assert.equal(await files.makeDir("top"), false);
  await files.remove("top");
  assert.equal(await files.exists("top"), false);
});

test("a stream is uploaded with gzip, and comes back the same", async () => {
  const bytes = randomBytes(4 * 1024 * 1024);
  await files.write("large", new Blob([bytes]).stream(), { gzip: true });
  const stream = await files.read("large", { format: "stream" });
  assert.ok(bytes.equals(Buffer.from(await new Response(stream).arrayBuffer())));
});

test("a wrong path is the SDK's own error", async () => {
  await assert.rejects(files.read("absent"), FileNotFoundError);
  await assert.rejects(files.getInfo("absent"), FileNotFoundError);
  await assert.rejects(files.write("/tmp", "x"), InvalidArgumentError);
});

test("signed URLs take a browser's form and give an attachment", async () => {
  const body = new FormData();
  body.append("file", new Blob(["<script>"]), "ignored.html");
  const sent = await fetch(await sandbox.uploadUrl("a page.html"), { method: "POST", body });
  assert.equal((await sent.json())[0].path, "/home/user/a page.html");
  const fetched = await fetch(await sandbox.downloadUrl("a page.html"));
  assert.match(fetched.headers.get("content-disposition"), /^attachment/);
  assert.equal(await fetched.text(), "<script>");
});

test("a watch sees a write below its directory", async () => {
  await files.makeDir("watched/below");
  let see;
  const seen = new Promise((resolve) => (see = resolve));
  const watch = await files.watchDir("watched", (event) => event.type === "write" && see(event), {
    recursive: true,
    includeEntry: true,
  });
  await files.write("watched/below/file", "abc");
  const { name, entry } = await seen;
  assert.deepEqual([name, entry.size], ["below/file", 3]);
  await watch.stop();
});
