import { activityPanel } from "../activity.js";
import { may } from "../api.js";
import { h } from "../dom.js";
import { editButtons } from "../editing.js";
import { count, hasPixels, title, whole } from "../format.js";
import { cardList, memberCard, memberList } from "../members.js";
import { hasFields, Portraits, wordList } from "../portraits.js";
import { gallery, picture, strip } from "../samples.js";
import { volumeOf } from "../volumes.js";
import { bars, empty, figures, heading, later, moment, nameOf, panel } from "../widgets.js";
import { labelsOf } from "./prototypes.js";

const TYPICAL = 3;

export async function prototype(context) {
  const { get, id, model, path, version, within } = context;
  const address = `${path}/prototypes/${id}`;
  const found = await get(address, { version });
  const back = h("a.back", { href: within("prototypes") }, "All prototypes");
  if (found.retired) {
    const links = found.replaced_by.map((heir) =>
      h("a.button", { href: within(`prototypes/${heir}`) }, `Prototype ${heir}`),
    );
    const text = links.length ? "It was split or merged. These stand for it now." : "Nothing replaced it.";
    return [back, empty(`${title(found)} is retired`, text, links)];
  }

  async function generated() {
    const { samples } = await get(`${address}/samples`, { version, n: 12 });
    return gallery(model.input, samples);
  }

  const nodes = found.parent == null ? [] : (await get(`${path}/tree`, { version })).items;
  const parent = nodes.find((node) => node.id === found.parent);
  const shares = Object.entries(found.labels).sort((a, b) => b[1] - a[1]);
  const about = figures([
    ["Samples", whole(found.support)],
    ["Label", h("span.labels", labelsOf(found))],
    found.first_seen && ["First seen", moment(found.first_seen)],
    found.last_seen && ["Last seen", moment(found.last_seen)],
    ["Leaves", whole(found.leaves)],
    parent?.retired === false && [
      "Budded from",
      h("a", { href: within(`prototypes/${parent.id}`) }, nameOf(parent)),
    ],
    [
      "Appeared in",
      h("a", { href: context.href(`versions/${found.created_in}`) }, `Version ${found.created_in}`),
    ],
  ]);
  const examples = found.examples?.slice(0, TYPICAL);

  async function typical() {
    const stored = examples.map(({ sample_id: each }) => get(`${path}/samples/${encodeURIComponent(each)}`));
    return cardList(
      context,
      (await Promise.all(stored)).map((sample) => memberCard(context, sample)),
    );
  }

  const volume = (directory, dates, items) => volumeOf(directory, dates, items, found.id);
  const isSuggested = found.name == null && found.suggested_name != null;
  return [
    back,
    heading(
      nameOf(found),
      isSuggested ? `A suggested name for prototype ${found.id}` : found.name && `Prototype ${found.id}`,
      h("a.button.quiet", { href: within("map", { prototype: found.id }) }, "Show on map"),
      h("a.button.quiet", { href: within("tree", { prototype: found.id }) }, "Show in tree"),
      editButtons(context, found, context.refresh, "plain"),
    ),
    panel(null, about),
    context.isActive && later(() => activityPanel(context, "Volume", volume, found.id)),
    h(
      ".columns",
      likeness(context, found),
      shares.length > 1 &&
        panel(
          "Labels",
          bars(shares.slice(0, 8).map(([name, share]) => ({ name, share }))),
          shares.length > 8 && h("small", `and ${count(shares.length - 8, "more label")}`),
        ),
    ),
    examples &&
      panel(
        "Typical samples",
        examples.length ? later(typical) : h("p.muted", "None was found among those stored."),
      ),
    hasPixels(model.input) && panel("Generated from it", later(generated)),
    context.isActive && may("write") && panel("Members", memberList(context, null, { prototype: found.id })),
  ];
}

function likeness(context, found) {
  const { input } = context.model;
  const words = found.words && panel("Distinctive words", wordList(found.words));
  if (hasFields(input)) {
    const hint = "Mean and standard deviation, against all prototypes. The most distinctive come first.";
    return [
      words,
      panel(
        "Profile",
        h("small", hint),
        later(() => new Portraits(context).fields(found)),
      ),
    ];
  }
  if (words) return words;
  if (!hasPixels(input)) return panel("Mean features", strip(found.mean));
  const widest = found.spread.flat(2).reduce((a, b) => Math.max(a, b), 1e-9);
  return panel(
    "Decoded",
    h(
      ".pictures",
      h("figure", picture(input, found.mean), h("figcaption", "Mean")),
      h("figure", picture({ offset: 0, scale: widest }, found.spread), h("figcaption", "Where it varies")),
    ),
  );
}
