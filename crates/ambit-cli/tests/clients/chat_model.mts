// A streaming, OpenAI-compatible model that does what the person's first word says. It prints its URL.

import { writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const PRODUCTS =
  "SELECT name, sum(amount) AS spent FROM invoice_lines JOIN products p ON p.id = product_id GROUP BY 1 ORDER BY 2 DESC";
const MARKDOWN = `**Bold** <img src=/loaded onerror=alert(1)> ![A picture](https://pictures.invalid/loaded)

[script](javascript:alert(1)) [data](data:text/html,x) [your bank](https://elsewhere.invalid/page) [login](https://:x@elsewhere.invalid)
[mail](mailto:help@example.com?bcc=spy@elsewhere.invalid)

| Name | Total |
|---|--:|
| Hosting | 39.80 |`;
const asked = new Map<string, number>();

async function answer(
  instructions: string,
  said: string,
  hasResult: boolean,
  response: ServerResponse,
): Promise<unknown> {
  const [word, rest] = said.split(/ (.*)/);
  const times = (asked.get(said) ?? 0) + 1;
  asked.set(said, times);
  const send = (delta: object, finish: string | null = null): boolean =>
    response.write(`data: ${JSON.stringify({ choices: [{ delta, finish_reason: finish }] })}\n\n`);
  const reply = (content: string, finish = "stop"): boolean => send({ content }, finish);
  const call = (name: string, values: object): boolean =>
    send(
      { tool_calls: [{ index: 0, id: "c", function: { name, arguments: JSON.stringify(values) } }] },
      "tool_calls",
    );
  const fail = (): unknown => response.writeHead(400).write("{}");
  const rename = (): boolean =>
    call("data_update", { entity: "accounts", key: { id: 1 }, values: { name: rest } });
  switch (word) {
    case "markup":
      return hasResult
        ? reply(MARKDOWN)
        : call("data_sql", { sql: "SELECT name, -5 AS n, 'a,\"b' AS t FROM accounts" });
    case "chart": {
      const request = JSON.stringify({ type: rest, x: "name", y: "spent", data: [999, 1] });
      return hasResult ? reply(`\`\`\`chart\n${request}\n\`\`\``) : call("data_sql", { sql: PRODUCTS });
    }
    case "two-charts": {
      const chart = (result: number): string =>
        `\`\`\`chart\n${JSON.stringify({ type: "bar", x: "year", y: "n", result })}\n\`\`\`\n`;
      if (times > 2) return reply(chart(-2) + chart(-1));
      return call("data_sql", { sql: `SELECT 'y${times}' AS year, ${times} AS n` });
    }
    case "chart-again":
      return reply(`\`\`\`chart\n${JSON.stringify({ type: "line", x: "year", y: "n" })}\n\`\`\``);
    case "breaking":
      send({ content: "Half of it" });
      return sleep(100);
    case "rename":
      return hasResult ? reply("That is over.") : rename();
    case "rename-and-fail":
      if (instructions.includes("They pressed Retry")) return reply("It is renamed.");
      return hasResult ? fail() : rename();
    case "failing":
      return times === 1 ? fail() : reply("At last: failing");
    case "empty":
      return reply(times <= 2 ? "" : "At last: empty");
    case "cut":
      return times === 1 ? reply("The start", "length") : reply("At last: cut");
    case "endless":
      for (let number = 0; !response.destroyed; number++)
        await sleep(50, send({ content: `word${number} ` }));
      return writeFileSync("model-was-stopped", "");
    case "long":
      for (let number = 0; number < 1000; number++) {
        const line =
          number < 500
            ? `Line **${number}** has some \`code\`, and goes on for a while.\n\n`
            : `| Row ${number} | with *some* words in it | and more here |\n`;
        await sleep(3, send({ content: (number === 500 ? "| A | B | C |\n|---|---|---|\n" : "") + line }));
      }
      return reply("\nThe end.");
    default:
      return reply(`You said: ${said}`);
  }
}

const server = createServer(async (request, response) => {
  const { messages } = (await json(request)) as { messages: { role: string; content: string }[] };
  const said = messages.findLast(({ role }) => role === "user")?.content.split("\n\n[Sent at")[0] ?? "";
  response.setHeader("Content-Type", "text/event-stream");
  await answer(messages[0]?.content ?? "", said, messages.at(-1)?.role === "tool", response);
  response.end();
});
server.listen(0, "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}`),
);
