import { dendrogram } from "../dendrogram.js";
import { fill, h, whenVisible } from "../dom.js";
import { finder } from "../finder.js";
import { sentence } from "../format.js";
import { recall } from "../places.js";
import { cyclesPanel } from "../report.js";
import { heading, later, panel, select } from "../widgets.js";

const NO_SPLITS = "This version tried no splits. Where samples come labelled, their labels part them.";

export async function tree(context) {
  const { get, all, path, query, version } = context;
  const [{ items }, versions] = await Promise.all([
    get(`${path}/tree`, { version }),
    all(`${path}/versions`),
  ]);
  const { element, folding, show } = dendrogram(context, items, Number(query.prototype ?? NaN));
  const current = items.filter(({ retired }) => !retired);
  const { input, tally } = finder(current, show);
  if (recall("scroll") == null)
    whenVisible(element, () => element.querySelector("[aria-current]")?.scrollIntoView({ block: "center" }));
  return [
    heading(
      "Tree of splits",
      "Prototypes that part late are alike. A kind that an update found joins the one that it left.",
      input,
    ),
    panel(null, h(".row.apart", tally, folding), element),
    growth(context, versions),
  ];
}

/** The cycles of the versions that led to this one, starting with the last that grew. */
function growth({ get, path, version }, versions) {
  const byNumber = new Map(versions.map((each) => [each.number, each]));
  const line = [];
  for (let at = byNumber.get(version); at; at = at.kind !== "train" && byNumber.get(at.parent)) line.push(at);
  const first = line.find(({ kind }) => ["train", "grow"].includes(kind)) ?? line[0];
  const place = h("div");

  async function cycles() {
    const { report } = await get(`${path}/versions/${choice.value}`);
    return cyclesPanel(report?.cycles ?? []) ?? panel("Split strength per cycle", h("p.muted", NO_SPLITS));
  }

  const show = () => fill(place, later(cycles));
  // A stream leaves thousands of pruned updates, most of them without their cycles.
  const offered = line.filter((each) => each === first || each.kind !== "update" || each.status !== "pruned");
  const options = offered.map(({ number, kind }) => [number, `Version ${number}: ${sentence(kind)}`]);
  const choice = select(options, { value: first.number, "aria-label": "Cycles of", onchange: show });
  show();
  return [offered.length > 1 && h(".row", h("span.muted", "How it grew in"), choice), place];
}
