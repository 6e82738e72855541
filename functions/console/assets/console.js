// Every page works without this. It keeps a page up to date, searches as one types, and adds keys.
"use strict";

const FIRST_PAUSE = 500;
const LONGEST_PAUSE = 5000;
const READING_TIME = 1500;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const confirmations = (root) =>
  all("[name=seen]", root).map((seen) => seen.form.elements.marks.value).join();

let latest = 0;
let timer;
let readAt = 0;

// Replaces a part, and keeps what the reader has opened, focused and scrolled to.
function swap(part, fresh) {
  const key = (it) => it.getAttribute("href") ?? it.className + it.textContent.slice(0, 40);
  const focused = part.contains(document.activeElement) ? key(document.activeElement) : null;
  const opened = all("details[id]", part).map((details) => [details.id, details.open]);
  const places = all(".log, .scroll", part).map((box) => ({
    left: box.scrollLeft,
    top: box.matches(".log") && box.scrollHeight - box.scrollTop - box.clientHeight < 8 ? null : box.scrollTop,
  }));
  if (confirmations(part) !== confirmations(fresh)) readAt = performance.now() + READING_TIME;
  part.replaceChildren(...fresh.childNodes);
  for (const [id, open] of opened) document.getElementById(id)?.toggleAttribute("open", open);
  all(".log, .scroll", part).forEach((box, at) => {
    box.scrollLeft = places[at]?.left ?? 0;
    box.scrollTop = places[at]?.top ?? (box.matches(".log") ? box.scrollHeight : 0);
  });
  if (readAt > performance.now()) {
    // A click or a key that was meant for the old plan must not confirm the new one.
    for (const seen of all("[name=seen]", part)) {
      const button = seen.form.querySelector("button");
      button.disabled = true;
      setTimeout(() => (button.disabled = false), readAt - performance.now());
    }
  }
  if (focused !== null) {
    all("a, button, summary, [tabindex]", part).find((it) => key(it) === focused)?.focus({ preventScroll: true });
  }
}

async function load(address) {
  const turn = ++latest;
  const answer = await fetch(address);
  const text = await answer.text();
  if (turn !== latest || answer.status >= 500 || answer.status === 429) return;
  // A command has been carried out, or the sign-in has ended.
  if (answer.redirected || !answer.ok) return location.replace(answer.url);
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const part of all("[data-part]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== part.innerHTML) swap(part, fresh);
  }
  document.body.toggleAttribute("data-live", page.body.hasAttribute("data-live"));
}

function follow(pause) {
  clearTimeout(timer);
  if (!document.body.hasAttribute("data-live")) return;
  timer = setTimeout(async () => {
    if (!document.hidden && getSelection().toString() === "") await load(location.href).catch(() => {});
    follow(Math.min(pause * 1.25, LONGEST_PAUSE));
  }, pause);
}

for (const form of all("form[data-instant]")) {
  let typing;
  form.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(async () => {
      const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
      history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));
      await load(location.href).catch(() => {});
      follow(FIRST_PAUSE);
    }, 150);
  });
}

// A double click is one command.
document.addEventListener("submit", ({ target, submitter }) => {
  if (target.method !== "post" || !submitter) return;
  submitter.disabled = true;
  setTimeout(() => (submitter.disabled = false), LONGEST_PAUSE);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
    search.select();
  } else if (event.key === "Escape") {
    for (const menu of all(".menu[open]")) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  }
});

for (const log of all("[data-live] .log")) log.scrollTop = log.scrollHeight;
follow(FIRST_PAUSE);
