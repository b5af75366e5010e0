import { h } from "../dom.js";
import { editButtons } from "../editing.js";
import { count, hasPixels, title, whole } from "../format.js";
import { hasFields, Portraits, wordList } from "../portraits.js";
import { gallery, picture, strip } from "../samples.js";
import { bars, empty, figures, heading, later, panel } from "../widgets.js";
import { labelsOf } from "./prototypes.js";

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
    ["Leaves", whole(found.leaves)],
    parent?.retired === false && [
      "Budded from",
      h("a", { href: within(`prototypes/${parent.id}`) }, h("bdi", title(parent))),
    ],
    [
      "Appeared in",
      h("a", { href: context.href(`versions/${found.created_in}`) }, `Version ${found.created_in}`),
    ],
  ]);
  const examples = found.examples?.map(({ sample }) => sample);
  return [
    back,
    heading(
      h("bdi", title(found)),
      found.name && `Prototype ${found.id}`,
      editButtons(context, found, context.refresh, "plain"),
    ),
    panel(null, about),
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
        examples.length ? gallery(model.input, examples) : h("p.muted", "None was found among those stored."),
      ),
    hasPixels(model.input) && panel("Generated from it", later(generated)),
  ];
}

function likeness(context, found) {
  const { input } = context.model;
  if (found.words) return panel("Distinctive words", wordList(found.words));
  if (hasFields(input)) {
    const hint = "Mean and standard deviation, against all prototypes. The most distinctive come first.";
    return panel(
      "Profile",
      h("small", hint),
      later(() => new Portraits(context).fields(found)),
    );
  }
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
