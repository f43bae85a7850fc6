// The server draws every page. This script sends forms, fetches parts later, and follows a thread's event stream.

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const make = (tag, properties = {}) => Object.assign(document.createElement(tag), properties);
const parse = (html) => make("template", { innerHTML: html }).content;
const UNREACHABLE = "The bot cannot be reached. What you typed is kept, so try again in a moment.";
const POLL_MS = 30_000;
const dialog = $("#dialog");

// ---- Requests and messages

async function request(path, body) {
  const options = body && { method: "POST", body, headers: { "X-Threadhand-Key": localStorage.signInKey ?? "" } };
  const response = await fetch(path, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.ok) return response;
  const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw Object.assign(new Error(isOurs ? await response.text() : UNREACHABLE), { status: response.status });
}

let toastTimer;
function toast(text) {
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("#toast").replaceChildren(), 10_000);
}

function complain(form, text) {
  if (!form.isConnected || !form.closest("dialog, .composer, #sign-in")) return toast(text);
  form.append(make("p", { className: "problem", role: "alert", textContent: text }));
}

function showDialog(content) {
  $("#dialog-content").replaceChildren(content);
  prepare(dialog);
  if (!dialog.open) dialog.showModal();
  $("#dialog-content :is(textarea, select, input:not([type=hidden]))")?.focus();
}

// ---- Drafts. They last as long as the tab, through reloads, outages and a new sign-in.

const draftKey = (name, page = location.pathname) => `${page} ${name}`;
const randomKey = () => [...crypto.getRandomValues(new Uint8Array(16))].map((n) => n.toString(16).padStart(2, "0")).join("");

document.addEventListener("input", ({ target }) => {
  if (target.dataset.draft) sessionStorage[draftKey(target.dataset.draft)] = target.value;
  if (target.closest(".note")) {
    // A line can stand both in what is new and in the whole branch, and has one note.
    for (const twin of $$(".note textarea")) if (twin !== target && twin.dataset.draft === target.dataset.draft) twin.value = target.value;
    countNotes();
  }
  if (target.closest(".composer")) messageKey = randomKey();
});

function prepare(root) {
  for (const field of $$("[data-draft]", root)) field.value = sessionStorage[draftKey(field.dataset.draft)] ?? field.value;
  const style = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const format = $("time", root) && new Intl.DateTimeFormat(undefined, style);
  for (const time of $$("time", root)) time.textContent = format.format(new Date(time.dateTime));
  for (const part of $$("[data-load]", root)) nearing.observe(part);
  for (const table of $$(".diff", root)) prepareNotes(table);
}

// ---- Forms

let attached = [];
// A message that is sent again after a lost answer has the same key, so the bot takes it once.
let messageKey = randomKey();

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.ariaBusy === "true" || asksAboutNotes(form, event.submitter)) return;
  const body = new FormData(form, event.submitter);
  const isComposer = form.matches(".composer");
  if (isComposer) {
    body.delete("file");
    for (const file of attached) body.append("file", file);
    body.set("key", messageKey);
    body.set("timezone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  }
  if (form.id === "notes") body.set("field.text", notesAsText());
  const drafts = $$("[data-draft]", form).map((field) => [field, field.value]);
  form.closest(".menu")?.removeAttribute("open");
  $(".problem", form)?.remove();
  form.ariaBusy = "true";
  try {
    const answer = await (await request(form.getAttribute("action"), body)).json();
    // Whatever was typed while the form was on its way stays.
    for (const [field] of drafts.filter(([field, value]) => field.value === value)) {
      sessionStorage.removeItem(draftKey(field.dataset.draft));
      field.value = "";
    }
    if (isComposer) sent();
    if (form.id === "notes") noteKeys().forEach((key) => sessionStorage.removeItem(key));
    await follow(answer, form);
  } catch (error) {
    // A refused command has used up its key, and sending it again is a new try.
    if (isComposer && error.status < 500) messageKey = randomKey();
    complain(form, error.message);
  } finally {
    form.ariaBusy = null;
  }
});

async function follow(answer, form) {
  if (answer.key) localStorage.signInKey = answer.key;
  if (form.getAttribute("action") === "/sign-out") sessionStorage.clear();
  if (answer.go) return location.assign(answer.go);
  if (answer.html) showDialog(parse(answer.html));
  else if (dialog.contains(form)) dialog.close();
  const then = $("[data-then]")?.dataset.then;
  if (then && !answer.html) location.assign(then);
  else if (!$("main:is(.thread, .opening, .review)")) await refresh();
}

async function refresh() {
  const fresh = $("main", parse(await (await request(location.href)).text()));
  $("main").replaceChildren(...fresh.childNodes);
  prepare($("main"));
}

function sent() {
  messageKey = randomKey();
  attach([]);
  scrollToEnd();
}

function attach(files) {
  attached = files;
  const chips = files.map((file) => {
    const button = make("button", { type: "button", textContent: `${file.name} ×`, ariaLabel: `Remove ${file.name}` });
    button.onclick = () => attach(attached.filter((each) => each !== file));
    const chip = make("li");
    chip.append(button);
    return chip;
  });
  $(".attached").replaceChildren(...chips);
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submits]")) target.form.requestSubmit();
  if (target.type !== "file") return;
  attach([...attached, ...target.files]);
  target.value = "";
});

$("#message")?.addEventListener("paste", ({ clipboardData }) => attach([...attached, ...clipboardData.files]));
$("#message")?.addEventListener("keydown", (event) => {
  const hasKeyboard = !matchMedia("(pointer: coarse)").matches;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

document.addEventListener("click", ({ target }) => {
  for (const menu of $$(".menu[open]")) if (!menu.contains(target) || target.matches("[data-opens]")) menu.open = false;
  if (target.matches("[data-opens]")) showDialog(target.nextElementSibling.content.cloneNode(true));
  if (target.matches("[data-line]")) $("textarea", noteRow(target)).focus();
  if (target.id === "toast") target.replaceChildren();
});

// After a decision, another card's button can move under the pointer before a double click ends.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches(".buttons button")) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const menu = $(".menu[open]");
  if (event.key === "Escape" && menu) {
    menu.open = false;
    $("summary", menu).focus();
  }
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && event.target.matches("[data-line]")) {
    const numbers = $$("[data-line]");
    numbers[numbers.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  }
});

// ---- Parts that are fetched later

async function load(place, path) {
  place.textContent = "Loading…";
  try {
    const content = parse(await (await request(path)).text());
    const parent = place.parentElement;
    const isAbove = parent?.id === "earlier";
    const top = isAbove && items.getBoundingClientRect().top;
    place.replaceWith(content);
    if (isAbove) scrollBy(0, items.getBoundingClientRect().top - top);
    if (parent) prepare(parent);
  } catch (error) {
    const again = make("button", { type: "button", textContent: "Try again", onclick: () => load(place, path) });
    place.replaceChildren(`This could not be loaded. ${error.status ? error.message : ""} `, again);
  }
}

const nearing = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      const path = target.dataset.load;
      nearing.unobserve(target);
      delete target.dataset.load;
      load(target, path);
    }
  },
  { rootMargin: "1500px" },
);

document.addEventListener(
  "toggle",
  ({ target }) => {
    if (!target.open || !target.dataset.details || target.children.length > 1) return;
    load(target.appendChild(make("p", { className: "pending" })), target.dataset.details);
  },
  true,
);

// ---- Notes on a diff's lines

const NOTE = "note ";
const noteName = (number) => `${NOTE}${number.closest("[data-path]").dataset.path}:${number.dataset.line}`;
const noteKeys = (page) => Object.keys(sessionStorage).filter((key) => key.startsWith(draftKey(NOTE, page)) && sessionStorage[key].trim());

function notesAsText(page) {
  const keys = noteKeys(page).sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  return keys.map((key) => `${key.slice(draftKey(NOTE, page).length)}: ${sessionStorage[key].trim()}`).join("\n\n");
}

const unsentNotes = (text) => [make("h2", { textContent: "Your notes are not sent" }), make("pre", { textContent: text, tabIndex: 0 })];

// Only "Send notes" takes them along, so a card's other buttons ask first.
function asksAboutNotes(form, button) {
  const card = form.matches(".buttons") && form.closest(".decision, .open");
  if (!card) return false;
  const pages = card.matches(".decision") ? [location] : $$("a[href*='/cards/']", card);
  const text = pages.map((page) => notesAsText(page.pathname)).filter(Boolean).join("\n\n");
  if (!text) return false;
  const [content, again] = [new DocumentFragment(), form.cloneNode()];
  again.append(make("button", { name: button.name, value: button.value, textContent: `${button.textContent} without them` }));
  const advice = make("p", { textContent: "The agent gets them only when you send them from the review." });
  content.append(...unsentNotes(text), advice, again);
  showDialog(content);
  return true;
}

function noteRow(number) {
  if (number.note) return number.note;
  const name = noteName(number);
  const field = make("textarea", { ariaLabel: `Your ${name}`, placeholder: "A note for the agent" });
  field.dataset.draft = name;
  field.value = sessionStorage[draftKey(name)] ?? "";
  number.note = make("tr", { className: "note" });
  number.note.appendChild(make("td", { colSpan: $$("col", number.closest("table")).length })).append(field);
  number.closest("tr").after(number.note);
  return number.note;
}

function prepareNotes(table) {
  const numbers = $$("[data-line]", table);
  // Tab stops once in each file, and the arrow keys go from line to line.
  if (numbers.length) numbers[0].tabIndex = 0;
  const keys = new Set(noteKeys());
  if (keys.size) numbers.filter((number) => keys.has(draftKey(noteName(number)))).forEach(noteRow);
}

function countNotes() {
  const [button, count] = [$("#notes button"), noteKeys().length];
  button.textContent = `Send ${count} note${count === 1 ? "" : "s"}`;
  button.hidden = !count;
  $("#notes .muted").textContent = count ? "Notes go to the agent in place of an approval." : "Press a line's number to write a note on it.";
}

// ---- A live thread

const items = $("#items");
const isAtEnd = () => document.documentElement.scrollHeight - scrollY - innerHeight < 120;
const scrollToEnd = () => scrollTo(0, document.documentElement.scrollHeight);

function keepingPlace(change) {
  const wasAtEnd = isAtEnd();
  change();
  if (wasAtEnd) scrollToEnd();
  $("#newest").hidden = isAtEnd();
}

function replace(old, fresh) {
  if (old.dataset.version ? old.dataset.version === fresh.dataset.version : old.isEqualNode(fresh)) return;
  const focused = old.contains(document.activeElement) && document.activeElement;
  if ($("details[open]", old)) $("details", fresh)?.setAttribute("open", "");
  old.replaceWith(fresh);
  if (!focused) return;
  // Never onto another button, which a key that is already on its way would press.
  const same = $$(focused.tagName, fresh).find((each) => each.value === focused.value);
  (same ?? $("main")).focus({ preventScroll: true });
}

function showItems({ seq, erasures, order, html }) {
  if ($("#earlier") && erasures !== items.dataset.erasures) return location.reload();
  const added = new Map();
  for (const fresh of [...parse(html).children]) {
    const old = document.getElementById(fresh.id);
    if (old) replace(old, fresh);
    else added.set(fresh.id, fresh);
  }
  const wanted = new Set(order);
  for (const node of [...items.childNodes]) if (!wanted.has(node.id)) node.remove();
  let next = items.firstChild;
  for (const id of order) {
    if (next?.id === id) next = next.nextSibling;
    else items.insertBefore(added.get(id) ?? document.getElementById(id), next);
  }
  items.dataset.seq = seq;
}

function showReply({ goesOn, text, note }) {
  if (goesOn) $("#reply").append(text);
  else $("#reply").textContent = text;
  $("#note").textContent = note;
}

let source, retryTimer, failures = 0;

// A browser has six connections for a site, so a hidden tab gives its stream up.
function connect() {
  source?.close();
  clearTimeout(retryTimer);
  if (document.hidden) return;
  const banner = $("#connection");
  source = new EventSource(`${items.dataset.stream}&seq=${items.dataset.seq}`);
  const on = (name, handle) => source.addEventListener(name, ({ data }) => keepingPlace(() => handle(JSON.parse(data))));
  source.onopen = () => showReply({ text: "", note: "" });
  on("ready", () => {
    failures = 0;
    banner.textContent = "";
  });
  on("items", showItems);
  on("reply", showReply);
  const end = (reason) => {
    source.close();
    banner.textContent = `This page is no longer updated. ${reason}`;
  };
  on("closed", end);
  source.onerror = async () => {
    source.close();
    banner.textContent = "The connection is lost. Reconnecting…";
    // A stream does not tell why it failed.
    const error = await request(`${location.pathname}/earlier?before=1`).then(() => null, (error) => error);
    if (error?.status < 500) end(error.message);
    else retryTimer = setTimeout(connect, Math.min(250 * 2 ** failures++, 5000));
  };
}

// ---- Signing in

async function offerSignIn(form) {
  const body = new FormData();
  form.elements.link.value = location.hash.slice(1);
  body.set("link", form.elements.link.value);
  history.replaceState(null, "", location.pathname);
  try {
    if (!body.get("link")) throw new Error("This address lacks the link's secret. Open the whole link.");
    const { whom } = await (await request("/sign-in", body)).json();
    $("#whom").replaceChildren("This link signs you in as ", make("strong", { textContent: whom }), ". If that is not you, close this page.");
    $("button", form).hidden = false;
    $("button", form).focus();
  } catch (error) {
    $("#whom").textContent = error.message;
  }
}

prepare(document);
if ($("#notes")) countNotes();
else if (noteKeys().length) $(".facts").append(...unsentNotes(notesAsText()));
if ($("#sign-in")) {
  offerSignIn($("#sign-in"));
  addEventListener("hashchange", () => offerSignIn($("#sign-in")));
}
if (items) {
  if (!document.getElementById(location.hash.slice(1))) scrollToEnd();
  $("#newest").onclick = scrollToEnd;
  addEventListener("scroll", () => ($("#newest").hidden = isAtEnd()), { passive: true });
  document.addEventListener("visibilitychange", connect);
  connect();
}
if ($("main.polled")) {
  const poll = () => {
    const isInUse = document.activeElement.closest("main *") || $(".menu[open]") || $("[type=search]").value;
    if (!document.hidden && !dialog.open && !isInUse) refresh().catch((error) => toast(`This list may be out of date. ${error.status ? error.message : "The bot cannot be reached."}`));
  };
  setInterval(poll, POLL_MS);
  document.addEventListener("visibilitychange", poll);
}
