// Runs the server scenarios of MCP's conformance suite: `conform_server.js URL TOKEN`.
// The suite sends no token, so a loopback proxy adds one and changes nothing else.

import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import process from "node:process";
import { fileURLToPath } from "node:url";

const [url, token] = process.argv.slice(2);
const proxy = http.createServer((request, response) => {
  const headers = { ...request.headers, authorization: `Bearer ${token}` };
  const onward = http.request(url, { method: request.method, headers }, (answer) => {
    response.writeHead(answer.statusCode, answer.headers).flushHeaders();
    answer.pipe(response);
  });
  request.pipe(onward.on("error", () => response.destroy()));
  response.on("close", () => onward.destroy());
});
await once(proxy.listen(0, "127.0.0.1"), "listening");

const suite = fileURLToPath(new URL("node_modules/.bin/conformance", import.meta.url));
const words = [suite, "server", "--suite", "all", "--url", `http://127.0.0.1:${proxy.address().port}/`];
const [status] = await once(spawn(process.execPath, words, { stdio: "inherit" }), "exit");
process.exit(status);
