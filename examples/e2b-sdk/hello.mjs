// A program for E2B. To run it on Airlock: eval "$(airlock env)"; npm install e2b

import { Sandbox } from "e2b";

const sandbox = await Sandbox.create();
try {
  await sandbox.files.write("hello.py", "import sys; print('Hello from', sys.platform)");
  await sandbox.commands.run("python hello.py", { onStdout: (text) => process.stdout.write(text) });
} finally {
  await sandbox.kill();
}
