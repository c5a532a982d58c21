// An app with one user, around the manual's backend and pages. It prints its URL.

import { readFileSync } from "node:fs";
import { serve } from "@hono/node-server";
import { buildSync } from "esbuild";

interface User {
  id: number;
  accountId: number;
  accountName: string;
  roles: string[];
}

export async function currentUser(request: Request): Promise<User> {
  if (!request.headers.get("cookie")?.includes("session=valid")) throw new Error("not signed in");
  return { id: 4711, accountId: 1, accountName: "Sample <b>Bakery</b>", roles: ["writer", "beta"] };
}

/** The manual's HTML, under a strict content security policy. */
function page(body: string, language: string): Response {
  const ambit = process.env.AMBIT_URL ?? "";
  const html = `<!doctype html><html lang="${language}"><meta charset="utf-8"><title>App</title>
    <meta name="viewport" content="width=device-width"><link rel="icon" href="data:,"><link rel="stylesheet" href="/page.css">
    <main><h1>App</h1>${body.replace("http://127.0.0.1:8080", ambit).replace("<script type", '<script nonce="own" type')}</main>`;
  const policy = `default-src 'none'; script-src 'self' 'nonce-own' ${ambit}; connect-src 'self' ${ambit}; style-src 'self'; img-src data:; require-trusted-types-for 'script'`;
  return new Response(html, { headers: { "Content-Type": "text/html", "Content-Security-Policy": policy } });
}

function reactBundle(): string {
  const contents = `import { createRoot } from "react-dom/client"; import { StrictMode } from "react"; import { Assistant } from "./page.jsx";
    createRoot(document.querySelector("#root")).render(<StrictMode><Assistant /></StrictMode>);`;
  const stdin = { contents, loader: "jsx" as const, resolveDir: "." };
  return buildSync({ stdin, bundle: true, jsx: "automatic", write: false }).outputFiles[0].text;
}

async function route(request: Request): Promise<Response> {
  process.env.AMBIT_URL = readFileSync("ambit-url", "utf8");
  const backend = await import("./assistant.mts");
  const { pathname, searchParams } = new URL(request.url);
  const html = readFileSync("page.html", "utf8");
  const file = (type: string, text: string): Response =>
    new Response(text, { headers: { "Content-Type": type } });
  const routes: Record<string, (request: Request) => Response | Promise<Response>> = {
    "/": () => page(html, searchParams.get("lang") ?? "en"),
    "/react": () =>
      page(`<div id="root"></div><script src="/react.js"></script>${html.split("\n")[0]}`, "en"),
    "/react.js": () => file("text/javascript", reactBundle()),
    "/page.css": () => file("text/css", readFileSync("page.css", "utf8")),
    "/assistant": backend.chat,
    "/assistant-token": backend.assistantToken,
    "/approvals": backend.approvals,
    "/ambit/sign-in": backend.signIn,
  };
  return routes[pathname](request);
}

serve({ fetch: route, hostname: "127.0.0.1", port: 0 }, ({ port }) =>
  console.log(`http://127.0.0.1:${port}`),
);
