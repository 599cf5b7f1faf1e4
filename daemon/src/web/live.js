// Keeps the page current, and sends ratings without leaving it. The daemon renders all that is shown.

const POLL_MS = 400;
const RETRY_MS = 2000;
const PATIENCE_MS = 3000;
const SAID_MS = 10000;

const connection = document.getElementById("connection");
const said = document.getElementById("said");
let version = "";
let silence = 0;
/** Where the mouse is. @type {{x: number, y: number} | null} */
let pointer = null;

/**
 * Makes one node's children those of another, changing as little as it can, so that focus, selection and what the
 * reader has unfolded all stay.
 * @param {Node} old
 * @param {Node} fresh
 */
function merge(old, fresh) {
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  [...old.childNodes].filter((node) => node.id && !ids.has(node.id)).forEach((node) => node.remove());
  wanted.forEach((node, index) => {
    // A part that has only moved stays the same element.
    const same = node.id && [...old.children].find((child) => child.id === node.id);
    while (same && old.childNodes[index] !== same && !old.childNodes[index].id) old.childNodes[index].remove();
    if (same && old.childNodes[index] !== same) old.insertBefore(same, old.childNodes[index]);
    const there = old.childNodes[index];
    if (!there || there.nodeName !== node.nodeName || there.id !== node.id) {
      old.insertBefore(node, there ?? null);
    } else if (!(node instanceof Element)) {
      if (there.nodeValue !== node.nodeValue) there.nodeValue = node.nodeValue;
    } else if (!there.isEqualNode(node)) {
      for (const name of there.getAttributeNames()) {
        if (name !== "open" && !node.hasAttribute(name)) there.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) there.setAttribute(name, value);
      merge(there, node);
    }
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

/**
 * @param {Response} response
 * @returns {Promise<Document>}
 */
async function parse(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/**
 * @param {string} text
 * @param {string} colour
 */
function report(text, colour) {
  if (connection.textContent !== text) connection.textContent = text;
  connection.className = `dot ${colour}`;
}

/**
 * Shows a fresh page. While the mouse is on the turns they keep their rows and their place on the screen, so that a
 * click rates the turn that it was aimed at.
 * @param {Document} page
 */
function show(page) {
  const [main, focused] = [document.querySelector("main"), document.activeElement?.id];
  const held = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest("#turns:has(form[id])");
  const top = held?.getBoundingClientRect().top;
  if (held) {
    const kept = held.cloneNode(true);
    kept.querySelectorAll("form[id]").forEach((form) => form.replaceWith(page.getElementById(form.id) ?? form));
    page.getElementById("turns")?.replaceWith(kept);
    version = "";
  }
  document.title = page.title;
  merge(main, page.querySelector("main"));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  main.style.margin = "";
  if (!held?.isConnected) return;
  // What scrolling cannot make up for, at either end of the page, a margin does.
  const moved = () => held.getBoundingClientRect().top - top;
  main.style.marginBottom = `${Math.max(moved(), 0)}px`;
  scrollBy(0, moved());
  if (moved() <= -1) main.style.marginTop = `${-moved()}px`;
}

async function refresh() {
  const response = await fetch(location.href, { cache: "no-store", headers: { "If-None-Match": version } });
  if (response.headers.get("Content-Type")?.startsWith("text/html")) {
    version = response.headers.get("ETag") ?? "";
    show(await parse(response));
  } else if (response.status !== 304) {
    return report("This address no longer works. Run forgectl ui.", "loss");
  }
  report("Live", "forge");
}

async function poll() {
  const waiting = setTimeout(report, PATIENCE_MS, "Forge is not answering, so these figures may be old.", "loss");
  try {
    if (!document.hidden) await refresh();
    setTimeout(poll, POLL_MS);
  } catch {
    report("Forge has stopped. Run forgectl ui to start it.", "loss");
    setTimeout(poll, RETRY_MS);
  }
  clearTimeout(waiting);
}

document.addEventListener("mousemove", (event) => (pointer = { x: event.clientX, y: event.clientY }));
document.documentElement.addEventListener("mouseleave", () => (pointer = null));

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = new URLSearchParams(new FormData(event.target, event.submitter));
  const answer = await fetch(location.href, { method: "POST", body }).then(parse, () => null);
  said.replaceChildren(...(answer?.getElementById("said")?.childNodes ?? ["That did not reach Forge."]));
  version = "";
  clearTimeout(silence);
  silence = setTimeout(() => (said.textContent = ""), SAID_MS);
});

poll();
