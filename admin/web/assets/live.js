// Keeps a page's [data-live] regions fresh by fetching the page again. Every page works without this script.
"use strict";

const period = 2000;
const lamp = document.getElementById("live");
let frozen = false;

function light(state, label) {
  lamp.dataset.state = state;
  lamp.textContent = label;
}

// A region stays as it is while its reader selects text in it, or has the keyboard there.
function inUse(region) {
  const selection = getSelection();
  return region.querySelector(":focus-visible") || (!selection.isCollapsed && selection.containsNode(region, true));
}

function update(region, fresh) {
  if (inUse(region) || region.innerHTML === fresh.innerHTML) return;
  const scrolled = [...region.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  region.replaceChildren(...fresh.childNodes);
  region.querySelectorAll(".scroll").forEach((box, i) => (box.scrollLeft = scrolled[i] ?? 0));
}

let updated = new Date();
let pressed = false;
addEventListener("pointerdown", () => (pressed = true));
for (const end of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(end, () => (pressed = false));

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
  if (response.status === 401 || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (frozen || pressed) return;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh) update(region, fresh);
  }
  updated = new Date();
  light("live", "Live");
}

async function tick() {
  const start = performance.now();
  if (!frozen && !document.hidden) {
    await refresh().catch(() => light("stale", "No update since " + updated.toLocaleTimeString()));
  }
  // A slow answer means that Redis is busy, so ask it less often.
  setTimeout(tick, Math.min(Math.max(period, 5 * (performance.now() - start)), 5 * period));
}

if (lamp && document.querySelector("[data-live]")) {
  lamp.hidden = false;
  lamp.addEventListener("click", () => {
    frozen = !frozen;
    frozen ? light("frozen", "Frozen") : light("live", "Live");
  });
  setTimeout(tick, period);
}
