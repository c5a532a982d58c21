// Drives one conversation with the official AG-UI client, and prints what it ends up showing.
// Usage: node ag_ui_client.mts URL KEY

import assert from "node:assert/strict";
import { type AgentSubscriber, HttpAgent, type Interrupt } from "@ag-ui/client";
import { EventSchemas } from "@ag-ui/core/schemas";

const [url, key] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${key}`, "Ambit-Tenant": "1", "Ambit-Roles": "writer" };
const streams: Promise<string>[] = [];
const agent = new HttpAgent({
  url,
  headers,
  fetch: async (target, request) => {
    const response = await fetch(target, request);
    streams.push(response.clone().text());
    return response;
  },
});
const tools = [{ name: "open_page", description: "Opens a page.", parameters: { type: "object" } }];

agent.addMessage({ id: "1", role: "user", content: "browse Renamed" });
await agent.runAgent({ tools });
const last = agent.messages.at(-1);
assert(last?.role === "assistant" && last.toolCalls);
const [call] = last.toolCalls;

let interrupts: Interrupt[] = [];
const listener: AgentSubscriber = {
  onRunFinishedEvent({ event }) {
    if (event.outcome?.type === "interrupt") interrupts = event.outcome.interrupts;
  },
};
agent.addMessage({ id: "2", role: "tool", toolCallId: call.id, content: "Opened." });
await agent.runAgent({ tools }, listener);
const [interrupt] = interrupts;

const payload = { approved: true };
await agent.runAgent({ tools, resume: [{ interruptId: interrupt.id, status: "resolved", payload }] });
agent.addMessage({ id: "3", role: "user", content: "Thanks" });
await agent.runAgent({ tools });

// The client forgives some faults, so the bytes themselves are held to the schema.
const lines = (await Promise.all(streams)).join("").split("\n");
const events = lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
assert(events.length > 20);
for (const event of events) assert.deepEqual(EventSchemas.parse(event), event);

console.log(JSON.stringify({ ran: call.function, asked: interrupt.message, messages: agent.messages }));
