import { may } from "../api.js";
import { atlas } from "../atlas.js";
import { fill, h } from "../dom.js";
import { finder } from "../finder.js";
import { sampleLabel } from "../labelling.js";
import { recall } from "../places.js";
import { Portraits } from "../portraits.js";
import { sampleView } from "../samples.js";
import { badge, heading, later } from "../widgets.js";

export async function map(context) {
  const { get, all, path, query, version } = context;
  const text = may("write")
    ? "Prototypes among some of their stored samples. Pick a dot to see its sample."
    : "Prototypes that are alike lie close together. This key can't see their samples.";
  const tools = h(".row");

  async function load() {
    const [{ prototypes: points, samples }, listed] = await Promise.all([
      get(`${path}/map`, { version }),
      all(`${path}/prototypes`, { version }),
    ]);
    const byId = new Map(listed.map((each) => [each.id, each]));
    const prototypes = points.map((point) => ({ ...byId.get(point.id), ...point }));
    const detail = h(".picked", { hidden: true });

    function onpick(point) {
      detail.hidden = !point;
      fill(detail, point && later(() => describe(context, point, byId.get(point.prototype))));
    }

    const { element, highlight, approach } = atlas(context, prototypes, samples, onpick);
    const { input, tally } = finder(prototypes, highlight, query.prototype && `#${query.prototype}`);
    input.addEventListener("keydown", ({ key }) => key === "Enter" && approach());
    if (query.prototype && !recall("view")) approach();
    fill(tools, tally, input);
    const legend = h(
      ".legend",
      samples.length > 0 && [
        h("span.accepted", "A sample, in its prototype's colour"),
        h("span.novel", "Flagged as novel"),
      ],
      h("small", "Zoom in for more captions. Enter zooms to what you find."),
    );
    return [h(".mapped", element, detail), legend];
  }

  return [heading("Map", text, tools), later(load, "Placing the samples…")];
}

async function describe(context, { sample_id: id, is_novel: isNovel }, prototype) {
  const stored = await context.get(`${context.path}/samples/${encodeURIComponent(id)}`);
  return h(
    ".stack",
    sampleView(context.model.input, stored.sample, { brief: true }),
    sampleLabel(context, stored),
    h(".row", new Portraits(context).link(prototype), isNovel && badge("Novel", "warn")),
    h(
      ".row",
      h("a.button", { href: context.within("try", { sample: id }) }, "Explain it"),
      h("a.button", { href: context.href("similar", { sample: id }) }, "Similar"),
    ),
  );
}
