// Both major versions of the official TypeScript SDK, each with its default time-out, against the
// server that the arguments start. Its friend bea is away, so every wait lasts as long as it may.
import * as v2 from "@modelcontextprotocol/client";
import * as v2stdio from "@modelcontextprotocol/client/stdio";
import * as v1 from "@modelcontextprotocol/sdk/client/index.js";
import * as v1stdio from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);

async function run({ Client }, { StdioClientTransport }, callTool) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const call = async (name, values, options) =>
    (await callTool(client, { name, arguments: values }, options)).structuredContent;
  const question = { to: "bea", text: "Anyone there?", wait_seconds: 110 };
  const progress = [];
  const [silent, watched, inbox, action] = await Promise.all([
    call("send_message", question),
    call("send_message", question, { onprogress: (note) => progress.push(note.progress) }),
    call("read_inbox", { wait_seconds: 110 }),
    call("call_action", { to: "bea/calc", action: "add", timeout_seconds: 110 }),
  ]);
  await client.close();
  return { tools, silent, watched, inbox, call: action, progress };
}

const reports = await Promise.all([
  run(v1, v1stdio, (client, params, options) => client.callTool(params, undefined, options)),
  run(v2, v2stdio, (client, params, options) => client.callTool(params, options)),
]);
console.log(JSON.stringify(reports));
