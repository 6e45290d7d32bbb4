// The builder that `plane build` and `plane run` start. It runs from a copy of the SDK in plane's cache,
// and says on stderr why it failed.

import { BuildError } from "./errors.js";

async function run([task, output = "", ...inputs]: string[]): Promise<void> {
  // ComponentizeJS takes longer to load than a project takes to bundle.
  if (task === "bundle") return (await import("./project.js")).bundleProject(output, inputs[0] ?? "");
  const { interpreter, snapshot } = await import("./component.js");
  return task === "snapshot" ? snapshot(output, inputs[0] ?? "") : interpreter(output);
}

try {
  await run(process.argv.slice(2));
} catch (error) {
  if (!(error instanceof BuildError)) throw error;
  if (error.message !== "") console.error(error.message);
  process.exitCode = 1;
}
