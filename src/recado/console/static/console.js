// Keeps a page up to date. Every page works without it, by reloading.

const SETTLE = 800; // ms in which a button that has just moved cannot be pressed
const sources = new WeakMap(); // each live element's HTML, as the server sent it
const holds = new WeakMap();

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const top = (element) => element.getBoundingClientRect().top;
const regions = (page) => page.querySelectorAll("[data-live]");

// An element that has not changed is kept, and with it the focus and whatever was typed.
function update(region, fresh) {
  const kept = Map.groupBy(region.children, (child) => sources.get(child));
  const wanted = [...fresh.children].map((child) => {
    sources.set(child, child.outerHTML);
    return kept.get(child.outerHTML)?.shift() ?? child;
  });
  const places = new Map([...region.querySelectorAll("button")].map((b) => [b, top(b)]));
  for (const gone of [...kept.values()].flat()) gone.remove();
  wanted.forEach((child, at) => {
    if (region.children[at] !== child) region.insertBefore(child, region.children[at] ?? null);
  });
  for (const button of region.querySelectorAll("button")) {
    if (places.get(button) !== top(button)) hold(button);
  }
}

// Or a friend could slide something else under a press that was meant for what stood there.
async function hold(button) {
  const turn = Symbol();
  holds.set(button, turn);
  button.ariaDisabled = "true";
  await pause(SETTLE);
  if (holds.get(button) === turn) button.ariaDisabled = null;
}

async function follow() {
  for (let known = ""; ; ) {
    // A browser opens few connections to one host, so only the tab in view holds one.
    while (document.hidden && known) await pause(500);
    try {
      // `no-store`, or the cache makes a reload wait for this answer.
      const response = await fetch(location.href, { headers: { "X-Known": known }, cache: "no-store" });
      if (!response.headers.has("X-Digest") && response.status !== 204) throw new Error("gone");
      document.getElementById("offline").hidden = true;
      if (response.status === 204) continue;
      known = response.headers.get("X-Digest");
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      document.title = page.title;
      for (const fresh of regions(page)) {
        const region = document.getElementById(fresh.id);
        if (region) update(region, fresh);
      }
      await pause(150);
    } catch {
      await pause(1000); // a page that is being left fails the same way
      document.getElementById("offline").hidden = false;
    }
  }
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (button?.ariaDisabled) return event.preventDefault();
  if (!button?.matches("[data-copy]")) return;
  const field = button.previousElementSibling;
  field.select();
  await navigator.clipboard.writeText(field.value);
  button.textContent = "Copied";
  await pause(1500);
  button.textContent = "Copy";
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea")) {
    event.target.form.querySelector("button").click();
  }
});

for (const region of regions(document)) {
  for (const child of region.children) sources.set(child, child.outerHTML);
}
// After an action, the next card's button may stand where the last one was pressed.
if (new URLSearchParams(location.search).has("said")) {
  document.querySelectorAll("[data-live] button").forEach(hold);
}
if ("follow" in document.body.dataset) follow();
