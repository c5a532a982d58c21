// All that the sample product does to have an assistant.

const chat = document.querySelector("ambit-chat");
Object.assign(chat ?? {}, {
  getToken: async () => (await fetch("/assistant-token", { method: "POST" })).text(),
  suggestions: JSON.parse(chat?.getAttribute("data-suggestions") ?? "[]"),
});

document.addEventListener("ambit-write", async () => {
  const page = new DOMParser().parseFromString(await (await fetch("/")).text(), "text/html");
  document.querySelector("table")?.replaceWith(page.querySelector("table") ?? "");
});
