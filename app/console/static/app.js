// Reads the address, and shows its view: `#/`, `#/SECTION[/ID]`, or `#/models/NAME/VIEW[/ID][?QUERY]`.

import { changes, may, Problem, queryString, reader, session, tellOtherTabs } from "./api.js";
import { button } from "./controls.js";
import { fill, forgetUnseen, h } from "./dom.js";
import { masthead } from "./masthead.js";
import { forgetKept, keepPlaces, leavePlace, remember, returnToPlace } from "./places.js";
import { settle } from "./saving.js";
import { empty, loading, wasLeft } from "./widgets.js";
import { workspace } from "./workspace.js";
import { compare } from "./views/compare.js";
import { batch, data } from "./views/data.js";
import { doubts } from "./views/doubts.js";
import { events } from "./views/events.js";
import { job, jobs } from "./views/jobs.js";
import { keys } from "./views/keys.js";
import { label } from "./views/label.js";
import { map } from "./views/map.js";
import { models } from "./views/models.js";
import { overview } from "./views/overview.js";
import { prototype } from "./views/prototype.js";
import { prototypes } from "./views/prototypes.js";
import { review } from "./views/review.js";
import { samples, similar } from "./views/samples.js";
import { score } from "./views/score.js";
import { settings } from "./views/settings.js";
import { signIn } from "./views/sign-in.js";
import { tree } from "./views/tree.js";
import { trySample } from "./views/try.js";
import { version, versions } from "./views/versions.js";
import { webhook, webhooks } from "./views/webhooks.js";

// `item` is the view of one id. `trained` views show one version, and others may need one to be active.
const VIEWS = {
  overview: { name: "Overview", group: "Watch", view: overview, needsVersion: true },
  events: { name: "Events", group: "Watch", view: events },
  samples: { name: "Samples", group: "Watch", view: samples, scope: "write", needsVersion: true },
  similar: { name: "Similar samples", under: "samples", view: similar, scope: "write", needsVersion: true },
  prototypes: { name: "Prototypes", group: "Explore", view: prototypes, item: prototype, trained: true },
  tree: { name: "Tree", group: "Explore", view: tree, trained: true },
  map: { name: "Map", group: "Explore", view: map, trained: true },
  try: { name: "Try a sample", group: "Explore", view: trySample, trained: true },
  score: { name: "Score a file", group: "Explore", view: score, scope: "write", needsVersion: true },
  data: { name: "Data", group: "Learn", view: data, item: batch },
  review: { name: "Review", group: "Learn", view: review, scope: "write" },
  label: { name: "Label", group: "Learn", view: label, scope: "write" },
  doubts: { name: "Doubts", group: "Learn", view: doubts, scope: "write", needsVersion: true },
  jobs: { name: "Jobs", group: "Manage", view: jobs, item: job },
  versions: { name: "Versions", group: "Manage", view: versions, item: version },
  compare: { name: "Compare", under: "versions", view: compare },
  settings: { name: "Settings", group: "Manage", view: settings, scope: "admin" },
};

const SECTIONS = {
  events: { name: "Events", view: events },
  keys: { name: "Keys", view: keys, scope: "admin" },
  webhooks: { name: "Webhooks", view: webhooks, item: webhook, scope: "admin" },
};

const page = document.getElementById("page");
let visit = new AbortController();

function takeKeyFromAddress() {
  if (!location.hash.startsWith("#key=")) return;
  session.begin(new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key"));
  history.replaceState(null, "", `${location.pathname}#/`);
}

function signOut() {
  tellOtherTabs("leave");
  leave();
}

function leave() {
  forgetKept();
  session.end();
  location.replace(location.pathname); // a fresh page keeps nothing that the key could see
}

/** With `inPlace`, the old content and the scroll position stay until the new content is ready. */
async function show({ inPlace = false } = {}) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  forgetUnseen();
  if (inPlace) remember("scroll", scrollY);
  leavePlace();
  takeKeyFromAddress();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!session.key) return showSignIn();
  await settle();
  if (signal.aborted) return;

  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, name, viewName, id] = path.split("/");
  const query = Object.fromEntries(new URLSearchParams(search));
  const context = { ...reader(signal), signal, query, refresh: () => show({ inPlace: true }) };
  const main = h("main", { tabindex: -1 }, loading());
  let frame = main;
  try {
    session.identity ??= await context.get("v1/me");
    showMasthead(section === "models" && name);
    let view = models;
    document.title = "gmat";
    if (Object.hasOwn(SECTIONS, section)) {
      const entry = allowed(SECTIONS[section]);
      document.title = `${entry.name} · gmat`;
      context.id = name && encodeURIComponent(name);
      view = (context.id && entry.item) || entry.view;
    }
    if (section === "models" && name) {
      enterModel(context, await context.get(`v1/models/${encodeURIComponent(name)}`), id);
      const chosen = viewName || (context.model.active_version ? "overview" : "data");
      frame = await workspace(context, VIEWS, VIEWS[chosen]?.under ?? chosen, main);
      view = viewOf(context, chosen);
    }
    if (!inPlace) {
      fill(page, frame);
      scrollTo(0, 0);
    }
    const content = await view(context);
    if (signal.aborted) return;
    fill(main, content);
  } catch (error) {
    if (wasLeft(error) || signal.aborted) return;
    if (error.status === 401) return showSignIn(error);
    const ways = [button("Try again", () => show()), h("a.button", { href: "#/" }, "All models")];
    fill(main, empty("This page can't be shown", error.message, ways));
    if (!(error instanceof Problem)) reportError(error);
  }
  if (!frame.isConnected) fill(page, frame);
  page.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
  returnToPlace(main, signal);
}

/** Adds what every view of a model needs. */
function enterModel(context, model, id) {
  const asked = Number(context.query.version) || null;
  const href = (view, query) => `#/models/${model.name}/${view}${queryString(query)}`;
  Object.assign(context, {
    model,
    id: id && encodeURIComponent(id),
    path: `v1/models/${model.name}`,
    adminPath: `v1/admin/models/${model.name}`,
    version: asked ?? model.active_version,
    isActive: !asked || asked === model.active_version,
    href,
    /** A link that stays in the version being looked at. */
    within: (view, query) => href(view, { version: asked, ...query }),
    go: (view, query) => location.assign(href(view, query)),
  });
}

function viewOf(context, name) {
  if (!Object.hasOwn(VIEWS, name)) throw new Problem("There is no such page.");
  const entry = allowed(VIEWS[name]);
  document.title = `${entry.name} · ${context.model.name} · gmat`;
  if ((entry.trained || entry.needsVersion) && !context.version) return untrained;
  return (context.id && entry.item) || entry.view;
}

function allowed(entry) {
  if (!may(entry.scope ?? "read")) throw new Problem(`This page needs a key with the ${entry.scope} scope.`);
  return entry;
}

function untrained({ href }) {
  return empty(
    "Nothing learned yet",
    "Once this model has learned from some samples, its prototypes can be explored here.",
    may("write") && h("a.button.primary", { href: href("data") }, "Add data"),
  );
}

function showMasthead(place) {
  const { name, scope } = session.identity;
  masthead(
    "#/",
    place,
    h("a.button.quiet", { href: "docs" }, "API"),
    may("admin") && [
      h("a.button.quiet", { href: "#/webhooks" }, "Webhooks"),
      h("a.button.quiet", { href: "#/keys" }, "Keys"),
    ],
    h("span.who.clip", { title: `Signed in as ${name}` }, name === scope ? name : `${name} · ${scope}`),
    button("Sign out", signOut, "quiet"),
  );
}

function showSignIn(error) {
  session.end();
  masthead("#/", null, h("a.button.quiet", { href: "docs" }, "API"));
  fill(page, h("main", signIn(show, error)));
  page.querySelector("input").focus();
}

keepPlaces();
addEventListener("hashchange", () => show());
changes.addEventListener("leave", leave);
// A file dropped beside a drop zone would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
show();
