// Fetches the page again and changes only what differs, so scrolling, focus and typing survive.
const EVERY = 3000, PATIENCE = 15000;
const here = () => location.origin + location.pathname + location.search;
let asked = 0, shown = 0;

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames())
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const {name, value} of fresh.attributes)
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  // While a row is open the list stands still, or newer decisions would push it out.
  if (old.nodeName === "TBODY" && old.querySelector("details[open]")) {
    for (const row of old.children) {
      const twin = row.id && [...fresh.children].find(own => own.id === row.id);
      if (twin) patch(row, twin);
    }
    return;
  }
  // A node with an id is kept for that id alone, so a button never turns into another.
  const wanted = new Set([...fresh.children].map(child => child.id));
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  let at = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const twin = child.id ? [...old.children].find(own => own.id === child.id)
      : at && !at.id && at.nodeName === child.nodeName ? at : null;
    if (twin && child.id) while (at !== twin && !at.id) at = drop(at);
    if (twin && twin === at) at = at.nextSibling;
    else old.insertBefore(twin || child, at);
    if (twin) patch(twin, child);
  }
  while (at) at = drop(at);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function tell(id, text) {
  Object.assign(document.getElementById(id), {textContent: text, hidden: !text});
}

async function refresh() {
  const turn = ++asked, main = document.querySelector("main");
  let trouble = "";
  try {
    const reply = await fetch(here(), {signal: AbortSignal.timeout(PATIENCE)});
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (turn < shown) return;
    if (page.querySelector("main") && (reply.ok || reply.status === 404)) {
      shown = turn;
      patch(main, page.querySelector("main"));
      document.title = page.title;
    } else trouble = page.querySelector("#cause")?.textContent || `The reply was ${reply.status}.`;
  } catch {
    trouble = "The server does not answer.";
  }
  main.classList.toggle("stale", Boolean(trouble));
  tell("stale", trouble && `${trouble} This page is from ${main.dataset.time}, and keeps trying.`);
}

async function keepUp() {
  if (!document.hidden) await refresh();
  setTimeout(keepUp, EVERY);
}

document.addEventListener("click", async ({target}) => {
  const {post, body, question} = target.closest("button")?.dataset ?? {};
  if (!post || !confirm(question)) return;
  try {
    const options = {method: "POST", body, signal: AbortSignal.timeout(PATIENCE)};
    const reply = await fetch(new URL(post, here()), options);
    tell("refused", reply.ok ? "" : `That was refused: ${(await reply.json()).error}`);
  } catch {
    tell("refused", "No clear reply came. See under Changes whether it was done.");
  }
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
// Without the key, every try would bring up the browser's prompt.
if (!document.getElementById("locked")) setTimeout(keepUp, EVERY);
