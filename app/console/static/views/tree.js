import { fill, h, svg } from "../dom.js";
import { count, sentence, title } from "../format.js";
import { Portraits } from "../portraits.js";
import { cyclesPanel } from "../report.js";
import { badge, heading, labelChip, later, panel, select } from "../widgets.js";

const NO_SPLITS = "This version tried no splits. Where samples come labelled, their labels part them.";
const ROW = 40;
const EDGE = 3; // percent of the width, left of the roots

export async function tree(context) {
  const { get, all, path, version } = context;
  const [{ items }, versions] = await Promise.all([
    get(`${path}/tree`, { version }),
    all(`${path}/versions`),
  ]);
  return [
    heading(
      "Tree of splits",
      "Prototypes that part late are alike. A kind that an update found joins the one that it left.",
    ),
    panel(null, dendrogram(context, items)),
    growth(context, versions),
  ];
}

function dendrogram(context, nodes) {
  const children = new Map([[null, []], ...nodes.map(({ id }) => [id, []])]);
  for (const node of nodes) children.get(node.parent).push(node);
  const [ends, forks] = [[], []];

  function place(node) {
    // A current prototype has a row of its own, even if others have budded from it.
    const hasRow = !node.retired || !children.get(node.id).length;
    const own = hasRow ? [{ row: ends.push(node) - 1, height: 0 }] : [];
    const below = [...own, ...children.get(node.id).map(place)];
    if (hasRow && below.length === 1) return own[0];
    const row = (below[0].row + below.at(-1).row) / 2;
    const fork = { node, below, row, height: 1 + Math.max(...below.map(({ height }) => height)) };
    forks.push(fork);
    return fork;
  }

  const roots = children.get(null).map(place);
  const tallest = Math.max(1, ...roots.map(({ height }) => height));
  const x = ({ height }) => 100 - ((100 - EDGE) * height) / tallest;
  const y = ({ row }) => (row + 0.5) * ROW;
  const lines = [
    ...roots.map((root) => `M0 ${y(root)}H${x(root)}`),
    ...forks.flatMap((fork) => fork.below.map((child) => `M${x(fork)} ${y(fork)}V${y(child)}H${x(child)}`)),
  ];
  const frame = { viewBox: `0 0 100 ${ends.length * ROW}`, preserveAspectRatio: "none" };
  const branches = h(
    ".branches",
    { "aria-hidden": "true" },
    svg("svg", frame, svg("path", { d: lines.join("") })),
    forks.map((fork) =>
      h("span.fork", {
        style: { left: `${x(fork)}%`, top: `${y(fork)}px` },
        title: fork.node.retired
          ? `${title(fork.node)}: ${count(fork.node.support, "sample")}, split in ${fork.below.length}`
          : `${count(fork.below.length - 1, "prototype")} budded from ${title(fork.node)}`,
      }),
    ),
  );
  const portraits = new Portraits(context);
  const hasOld = nodes.some((node) => node.created_in < context.version);
  const end = (node) =>
    node.retired
      ? h("li.muted", h("bdi.clip", `${title(node)}, merged into ${node.replaced_by.join(" and ")}`))
      : h(
          "li",
          portraits.link(node),
          node.label != null && labelChip(node.label),
          hasOld && node.created_in === context.version && badge("New", "info"),
          h("small", count(node.support, "sample")),
        );
  return h(".tree", { style: { "--row": `${ROW}px` } }, branches, h("ul", ends.map(end)));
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
