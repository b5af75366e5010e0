// The key, and requests to the public API. Addresses are relative, so a proxy may add a prefix.

import { inScreenWords } from "./wording.js";

const RANK = { read: 0, write: 1, admin: 2 };
const STORED_AS = "gmat.key";

export const session = {
  key: sessionStorage.getItem(STORED_AS) ?? localStorage.getItem(STORED_AS),
  identity: null,

  begin(key, { remember = false } = {}) {
    this.end();
    this.key = key;
    (remember ? localStorage : sessionStorage).setItem(STORED_AS, key);
  },

  end() {
    this.key = this.identity = null;
    sessionStorage.removeItem(STORED_AS);
    localStorage.removeItem(STORED_AS);
  },
};

/**
 * Fires "change" when this tab or another has changed something, "answer" when another has labelled a sample,
 * and "leave" when another has signed out.
 */
export const changes = new EventTarget();
const tabs = new BroadcastChannel("gmat");
tabs.onmessage = ({ data }) => changes.dispatchEvent(new CustomEvent(data.type, data));

export const tellOtherTabs = (type, detail) => tabs.postMessage({ type, detail });

export const may = (scope) => RANK[session.identity.scope] >= RANK[scope];

export class Problem extends Error {
  constructor(detail, { status = 0, code = null, columns = null } = {}) {
    super(detail);
    Object.assign(this, { status, code, columns });
  }
}

export function queryString(query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().map((value) => [name, value]),
  );
  const given = pairs.filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** The response, or a `Problem` in words. `body` is a form or a file, or else is sent as JSON. */
export async function respond(method, path, { query, body, headers, signal } = {}) {
  if (!/^[ -~]+$/.test(session.key ?? "")) {
    throw new Problem("That isn't a key. Paste it without any other text.", { status: 401 });
  }
  const isJson = body !== undefined && !(body instanceof FormData || body instanceof File);
  let response;
  try {
    response = await fetch(path + queryString(query), {
      method,
      signal,
      cache: "no-store",
      keepalive: method === "DELETE", // a postponed one may be sent as the tab closes
      body: isJson ? JSON.stringify(body) : body,
      headers: {
        Authorization: `Bearer ${session.key}`,
        ...(isJson && { "Content-Type": "application/json" }),
        ...headers,
      },
    });
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new Problem("The service can't be reached. Check that it is running, and try again.");
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  const detail = problem.detail ?? `The service answered with status ${response.status}. Try again.`;
  throw new Problem(inScreenWords(detail), { ...problem, status: response.status });
}

export async function send(method, path, options) {
  const response = await respond(method, path, options);
  return response.status === 204 ? null : response.json();
}

// The idempotency keys of changes that got no answer. The service may have made them all the same.
const unanswered = new Map();

export const isPassing = (error) => error.status === 0 || error.status >= 500;

/** Sending the same change again, after no answer came, makes it once in all. */
async function change(method, path, body, query) {
  const parts = body instanceof FormData ? [...body.values()] : [body];
  const identify = (part) => (part instanceof File ? [part.name, part.lastModified] : part);
  const request = JSON.stringify([method, path, query, parts.map(identify)]);
  const key = unanswered.get(request) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  let reply = null;
  try {
    reply = await send(method, path, { body, query, headers: { "Idempotency-Key": key } });
  } catch (error) {
    const wasDone = method === "DELETE" && error.status === 404 && unanswered.has(request);
    if (isPassing(error)) unanswered.set(request, key);
    if (!wasDone) throw error;
  }
  unanswered.clear();
  changes.dispatchEvent(new Event("change"));
  tellOtherTabs("change");
  return reply;
}

export const post = (path, body, query) => change("POST", path, body, query);
export const patch = (path, body, query) => change("PATCH", path, body, query);
export const remove = (path, query) => change("DELETE", path, undefined, query);

export const isConflict = (error) => ["label_changed", "name_changed"].includes(error.code);

/**
 * Gives a function that saves a value in place of the one that was `seen`. If someone else's is there by
 * then, it fails and says so, and the next try replaces theirs. `save` takes the value and what is expected.
 */
export function replacing(seen, save) {
  let expected = seen;
  return async (value, ...more) => {
    try {
      const reply = await save(value, expected, ...more);
      expected = value;
      return reply;
    } catch (error) {
      if (isConflict(error)) expected = undefined;
      throw error;
    }
  };
}

/** `get` and `all` (every page of a list), which stop when the signal says that their page was left. */
export function reader(signal) {
  const get = (path, query) => send("GET", path, { query, signal });

  async function all(path, query, cursor = null) {
    const items = [];
    do {
      const page = await get(path, { limit: 1000, ...query, cursor });
      items.push(...page.items);
      cursor = page.next;
    } while (cursor);
    return items;
  }

  return { get, all };
}

export function filesForm(files) {
  const form = new FormData();
  for (const file of files) form.append("file", file);
  return form;
}

/** Waits, and throws if the page was left meanwhile. */
export async function pause(seconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  signal.throwIfAborted();
}
