// Keeps the page current, and sends ratings without leaving it. The daemon renders all that is shown.

const POLL_MS = 400;
const RETRY_MS = 2000;
const SAID_MS = 10000;

const connection = document.getElementById("connection");
const said = document.getElementById("said");
let version = "";
let silence = 0;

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

async function refresh() {
  const response = await fetch(location.href, { cache: "no-store", headers: { "If-None-Match": version } });
  if (response.headers.get("Content-Type")?.startsWith("text/html")) {
    const [page, focused] = [await parse(response), document.activeElement?.id];
    document.title = page.title;
    merge(document.querySelector("main"), page.querySelector("main"));
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    version = response.headers.get("ETag") ?? "";
  } else if (response.status !== 304) {
    return report("This address no longer works. Run forgectl ui.", "loss");
  }
  report("Live", "forge");
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
    setTimeout(poll, POLL_MS);
  } catch {
    report("Forge has stopped. Run forgectl ui to start it.", "loss");
    setTimeout(poll, RETRY_MS);
  }
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = new URLSearchParams(new FormData(event.target, event.submitter));
  const answer = await fetch(location.href, { method: "POST", body }).then(parse, () => null);
  said.replaceChildren(...(answer?.getElementById("said")?.childNodes ?? ["The rating did not reach Forge."]));
  clearTimeout(silence);
  silence = setTimeout(() => (said.textContent = ""), SAID_MS);
});

poll();
