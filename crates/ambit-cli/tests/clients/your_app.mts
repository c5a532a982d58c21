// An app with one user, around the manual's `assistant.mts`. It prints its URL.

import { serve } from "@hono/node-server";

export async function currentUser(
  request: Request,
): Promise<{ id: number; accountId: number; roles: string[] }> {
  if (request.headers.get("cookie") !== "session=valid") throw new Error("not signed in");
  return { id: 4711, accountId: 1, roles: ["reader", "approver", "beta"] };
}

async function route(request: Request): Promise<Response> {
  const { chat, approvals } = await import("./assistant.mts");
  return (request.url.endsWith("/assistant") ? chat : approvals)(request);
}

serve({ fetch: route, hostname: "127.0.0.1", port: 0 }, ({ port }) =>
  console.log(`http://127.0.0.1:${port}`),
);
