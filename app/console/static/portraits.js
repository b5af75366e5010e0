// What a prototype looks like: its decoded image, its field profile, its words, or a typical photo.

import { may, respond } from "./api.js";
import { fill, h, whenVisible } from "./dom.js";
import { apart, colour, hasPixels, number, percent, title } from "./format.js";
import { pictureOfFile, sampleView, strip } from "./samples.js";
import { meter, nameOf, wasLeft } from "./widgets.js";

const CARD_FIELDS = 4;
const CARD_WORDS = 8;
const WIDEST_PROFILE = 32; // a wider vector's numbers mean little one by one
const PAGE = 100;

export const hasFields = ({ kind, shape }) =>
  kind === "table" || (kind === "vector" && shape[0] <= WIDEST_PROFILE);

/** The portraits of one version. Each is fetched only when it comes into view. */
export class Portraits {
  #profiles = new Map();
  #pictures = new Map();
  #loading = Promise.resolve();
  #cursor;
  #scales;

  constructor(context, version = context.version) {
    Object.assign(this, { context, version, input: context.model.input });
  }

  /** For a card. */
  large(prototype) {
    return this.#lazily(`.portrait.${this.input.kind}`, prototype);
  }

  /** For a row: a picture where there is one, and otherwise the prototype's colour. */
  small(prototype) {
    if (hasPixels(this.input) || (this.input.kind === "image" && may("write"))) {
      return this.#lazily("span.thumb", prototype);
    }
    return h("span.dot", { style: { "--tint": colour(prototype.id) } });
  }

  /** The prototype's small portrait and name, linked to its page. */
  link(prototype) {
    const version = this.version === this.context.model.active_version ? null : this.version;
    return h(
      "a.named",
      { href: this.context.href(`prototypes/${prototype.id}`, { version }) },
      this.small(prototype),
      nameOf(prototype),
    );
  }

  /** By id, the words and fields that each prototype's card shows. */
  async texts() {
    if (this.input.kind === "image") return new Map();
    await this.#loadUntil(() => false);
    const text = async (profile) => {
      const parts = (await this.#draw(profile)).querySelectorAll("bdi");
      return [profile.id, [...parts].map((part) => part.firstChild?.textContent).join(" ")];
    };
    return new Map(await Promise.all([...this.#profiles.values()].map(text)));
  }

  /** Its fields, those that set it apart from the other prototypes first. */
  async fields(profile, most = Infinity) {
    const scales = await (this.#scales ??= this.#measure());
    const rows = Object.keys(profile.mean).map((key) => fieldRow(key, profile, scales.get(key)));
    rows.sort((a, b) => b.oddness - a.oddness);
    return h(
      ".profile",
      { style: { "--tint": colour(profile.id) } },
      rows.slice(0, most).map(({ name, bar, text, detail }) => {
        const value = h("bdi.clip", { title: `${text} ${detail}` }, text, h("small", ` ${detail}`));
        return h("div", h("bdi.clip", { title: name }, name), bar, value);
      }),
    );
  }

  #lazily(selector, prototype) {
    const place = h(selector, { style: { "--tint": colour(prototype.id) } });
    return whenVisible(place, () =>
      this.#draw(prototype).then(
        (drawn) => fill(place, drawn),
        (error) => wasLeft(error) || fill(place, h("small", { title: error.message }, "Unavailable")),
      ),
    );
  }

  async #draw(prototype) {
    const { get, path, signal } = this.context;
    const [address, query] = [`${path}/prototypes/${prototype.id}`, { version: this.version }];
    const once = (load) => this.#pictures.get(address) ?? this.#pictures.set(address, load()).get(address);
    if (hasPixels(this.input)) {
      const fetchImage = async () => (await respond("GET", `${address}/image`, { query, signal })).blob();
      return pictureOfFile(await once(fetchImage), `Picture of ${title(prototype)}`);
    }
    if (this.input.kind === "image") {
      const { examples, mean } = await once(() => get(address, query));
      return examples?.length ? sampleView(this.input, examples[0].sample) : strip(mean);
    }
    await this.#loadUntil(() => this.#profiles.has(prototype.id));
    const profile = this.#profiles.get(prototype.id);
    const words = profile.words && wordList(profile.words.slice(0, CARD_WORDS));
    if (!hasFields(this.input)) return words || strip(profile.mean);
    return h(".stack.tight", words, await this.fields(profile, CARD_FIELDS));
  }

  #loadUntil(isEnough) {
    const { get, path } = this.context;
    return (this.#loading = this.#loading
      .catch(() => {})
      .then(async () => {
        while (this.#cursor !== null && !isEnough()) {
          const query = { version: this.version, profiles: true, limit: PAGE, cursor: this.#cursor };
          const page = await get(`${path}/prototypes`, query);
          for (const profile of page.items) this.#profiles.set(profile.id, profile);
          this.#cursor = page.next;
        }
      }));
  }

  async #measure() {
    await this.#loadUntil(() => false);
    const profiles = [...this.#profiles.values()];
    return new Map(Object.keys(profiles[0].mean).map((key) => [key, scaleOf(key, profiles)]));
  }
}

export function wordList(words) {
  if (!words.length) return h("small", "No words stand out.");
  return h("p.words", ...words.map((word) => [h("bdi", word), " "]));
}

/** How one field is spread over all of the prototypes together. */
function scaleOf(key, profiles) {
  const total = profiles.reduce((sum, { support }) => sum + support, 0) || 1;
  const average = (of) => profiles.reduce((sum, profile) => sum + profile.support * of(profile), 0) / total;
  if (typeof profiles[0].spread[key] !== "number") {
    const known = new Map();
    const measure = (word) => average(({ spread }) => shareIn(spread[key], word));
    return { shareOf: (word) => known.get(word) ?? known.set(word, measure(word)).get(word) };
  }
  const centre = average(({ mean }) => mean[key]);
  return {
    centre,
    means: profiles.map(({ mean }) => mean[key]),
    deviation: Math.sqrt(average(({ mean, spread }) => (mean[key] - centre) ** 2 + spread[key] ** 2)),
    low: Math.min(...profiles.map(({ mean, spread }) => mean[key] - spread[key])),
    high: Math.max(...profiles.map(({ mean, spread }) => mean[key] + spread[key])),
  };
}

const shareIn = (shares, word) => (Object.hasOwn(shares, word) ? shares[word] : 0);

function fieldRow(key, profile, scale) {
  const [mean, spread] = [profile.mean[key], profile.spread[key]];
  const name = Array.isArray(profile.mean) ? `x[${key}]` : key;
  if (scale.shareOf) {
    const [share, usual] = [shareIn(spread, mean), scale.shareOf(mean)];
    const oddness = (share - usual) / Math.sqrt(usual * (1 - usual) + 1e-3);
    return { name, oddness, bar: meter(share), text: String(mean ?? "—"), detail: percent(share) };
  }
  const span = scale.high - scale.low;
  const at = (value) => `${span ? (100 * (value - scale.low)) / span : 50}%`;
  const style = { "--from": at(mean - spread), "--at": at(mean), "--to": at(mean + spread) };
  return {
    name,
    oddness: span ? Math.abs(mean - scale.centre) / scale.deviation : 0,
    bar: h("span.range", { style }),
    text: apart(mean, [
      mean + spread,
      ...scale.means.filter((other) => Math.abs(other - mean) > spread / 100),
    ]),
    detail: `± ${number(spread)}`,
  };
}
