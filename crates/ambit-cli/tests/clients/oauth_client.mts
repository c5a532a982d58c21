// Connects the official MCP client through the app's sign-in and the consent page, in a browser on a phone.
// With a certificate and its key, the client publishes a metadata document in place of registering.
// Usage: node oauth_client.mts AMBIT_URL APP_URL [CERTIFICATE KEY]

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import type { AddressInfo, Server } from "node:net";
import {
  Client,
  type OAuthClientProvider,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import { browser, finish, fitsItsScreen, openTab, PHONE, passesAxe } from "./chromium.mts";

const [ambit, app, certificate, key] = process.argv.slice(2);

async function portOf(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return (server.address() as AddressInfo).port;
}

const callback = `http://127.0.0.1:${await portOf(http.createServer((_, response) => response.end("Connected")))}`;
const clientMetadata = { client_name: "Desk <i>client</i>", redirect_uris: [`${callback}/done`] };

async function publishMetadata(): Promise<string> {
  const server = https.createServer(
    { cert: readFileSync(certificate), key: readFileSync(key) },
    (_, response) => response.end(JSON.stringify({ ...clientMetadata, client_id: url })),
  );
  const url = `https://localhost:${await portOf(server)}/client.json`;
  return url;
}

// biome-ignore lint/suspicious/noExplicitAny: each value is what the SDK has saved under that name
const saved: Record<string, any> = {};
const saving = (name: string) => (value: unknown) => void Object.assign(saved, { [name]: value });
const authProvider: OAuthClientProvider = {
  redirectUrl: `${callback}/done`,
  clientMetadata,
  clientMetadataUrl: certificate && (await publishMetadata()),
  state: () => "a state & more",
  clientInformation: () => saved.client,
  saveClientInformation: saving("client"),
  tokens: () => saved.tokens,
  saveTokens: saving("tokens"),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: saving("verifier"),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: saving("discovery"),
  invalidateCredentials: () => void delete saved.tokens,
  redirectToAuthorization: saving("authorizationUrl"),
};
const transport = (): StreamableHTTPClientTransport =>
  new StreamableHTTPClientTransport(new URL(`${ambit}/mcp`), { authProvider });
const client = new Client({ name: "test", version: "1" });
const first = transport();
await assert.rejects(client.connect(first), UnauthorizedError);

const context = await browser.newContext(PHONE);
await context.addCookies([{ name: "session", value: "valid", url: app }]);
const page = await openTab(context, [ambit, app, callback]);
await page.goto(saved.authorizationUrl.href);
await page.getByRole("heading", { name: "Connect Desk <i>client</i>?" }).waitFor();
await page.getByText("Sample <b>Bakery</b>").waitFor();
await page.getByText(certificate ? "Published by localhost" : "Nobody has verified it").waitFor();
await fitsItsScreen(page);
await page.getByLabel("Read, and make changes as you").check();
await page.getByRole("button", { name: "Allow" }).tap({ trial: true });
await passesAxe(page);
await page.getByRole("button", { name: "Allow" }).tap();
await page.waitForURL(`${callback}/**`);
const answer = new URL(page.url()).searchParams;
assert.equal(answer.get("state"), "a state & more");
await first.finishAuth(answer);

await client.connect(transport());
const read = async (): Promise<unknown> =>
  (await client.callTool({ name: "data_sql", arguments: { sql: "SELECT id FROM accounts" } }))
    .structuredContent.rows;
assert.deepEqual(await read(), [[1]]);

const { refresh_token } = saved.tokens;
saved.tokens.access_token = "ambit_at_expired";
assert.deepEqual(await read(), [[1]]);
assert.notEqual(saved.tokens.refresh_token, refresh_token);

const change = { entity: "accounts", key: { id: 1 }, values: { name: "Renamed" } };
const waiting = await client.callTool({ name: "data_update", arguments: change });
await page.goto(waiting.structuredContent.approval.url);
await page.getByRole("button", { name: "Approve" }).tap();
await page.getByText("The change was made").waitFor();

await page.getByRole("link", { name: "Connections" }).tap();
await page.getByRole("heading", { name: "Desk <i>client</i> Reads and changes" }).waitFor();
await fitsItsScreen(page);
await passesAxe(page);
await page.getByRole("button", { name: "Revoke" }).tap();
await page.getByText("Nothing is connected").waitFor();
await assert.rejects(read(), UnauthorizedError);

await client.close();
await finish();
