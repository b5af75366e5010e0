// The tree of splits as a picture, with a row for each prototype or folded branch.

import { button } from "./controls.js";
import { h, svg } from "./dom.js";
import { byPrecedence, captionOf } from "./finder.js";
import { count, title } from "./format.js";
import { redraw } from "./live.js";
import { recall, remember } from "./places.js";
import { Portraits } from "./portraits.js";
import { badge, labelChip } from "./widgets.js";

const ROW = 36;
const EDGE = 3; // percent of the width, left of the roots
const FIRST_ROWS = 24; // branches are unfolded, the largest first, while the rows stay within this
const NAMED = 4; // in a folded branch's row

/** `show` takes the ids to keep to, or null for all. `sought` is an id to unfold the way to, and to mark. */
export function dendrogram(context, nodes, sought) {
  const portraits = new Portraits(context);
  const hasOld = nodes.some((node) => node.created_in < context.version);
  const isNew = (node) => hasOld && node.created_in === context.version;
  const roots = branchesOf(nodes);
  const forks = roots.flatMap(forksIn);
  const element = h(".tree", { tabindex: -1, style: { "--row": `${ROW}px` } });
  const leadsThere = ({ members }) => members.some(({ id }) => id === sought);
  let open = new Set(recall("open") ?? [...openAtFirst(roots), ...forks.filter(leadsThere)].map(idOf));
  let found = null;

  function setOpen(ids) {
    open = new Set(ids);
    remember("open", ids);
    draw();
  }

  const toggle = (fork) =>
    setOpen(open.has(idOf(fork)) ? [...open].filter((id) => id !== idOf(fork)) : [...open, idOf(fork)]);

  function draw() {
    const [rows, joints] = [[], []];
    const isKept = ({ members }) => !found || members.some(({ id }) => found.has(id));

    function place(branch) {
      if (!branch.parts || !(found || open.has(idOf(branch)))) {
        const end = { branch, row: rows.push(branch) - 1, height: 0 };
        if (branch.parts) joints.push({ ...end, below: [] });
        return end;
      }
      const below = branch.parts.filter(isKept).map(place);
      if (below.length === 1) return below[0];
      const height = 1 + Math.max(...below.map((each) => each.height));
      joints.push({ branch, below, height, row: (below[0].row + below.at(-1).row) / 2 });
      return joints.at(-1);
    }

    const tops = roots.filter(isKept).map(place);
    const tallest = Math.max(1, ...tops.map(({ height }) => height));
    const x = ({ height }) => 100 - ((100 - EDGE) * height) / tallest;
    const y = ({ row }) => (row + 0.5) * ROW;
    const lines = [
      ...tops.map((top) => `M0 ${y(top)}H${x(top)}`),
      ...joints.flatMap((joint) => joint.below.map((end) => `M${x(joint)} ${y(joint)}V${y(end)}H${x(end)}`)),
    ];
    const frame = {
      viewBox: `0 0 100 ${rows.length * ROW}`,
      preserveAspectRatio: "none",
      "aria-hidden": "true",
    };
    const handles = joints
      .toSorted((a, b) => a.row - b.row)
      .map((joint) => handle(joint.branch, { left: `${x(joint)}%`, top: `${y(joint)}px` }));
    redraw(element, [
      h(".branches", svg("svg", frame, svg("path", { d: lines.join("") })), !found && handles),
      h(
        "ul",
        rows.map((branch) => (branch.parts ? foldedRow(branch) : endRow(branch.node))),
      ),
    ]);
  }

  function handle(fork, style) {
    const { node, members, parts } = fork;
    const origin = node.retired
      ? `${title(node)}, split in ${parts.length}`
      : `${title(node)}, with ${count(parts.length - 1, "bud")}`;
    const name = `${count(members.length, "prototype")}: ${origin}`;
    const isOpen = open.has(node.id);
    const attributes = { style, title: name, "aria-label": name, "aria-expanded": `${isOpen}` };
    return button("", () => toggle(fork), "fork", attributes);
  }

  function foldedRow(fork) {
    const { members } = fork;
    const named = members.toSorted(byPrecedence).slice(0, NAMED).map(captionOf);
    const added = members.filter(isNew).length;
    const samples = members.reduce((sum, { support }) => sum + support, 0);
    return h(
      "li.folded",
      { onclick: ({ detail }) => detail < 2 && toggle(fork) },
      h("strong.whole", count(members.length, "prototype")),
      h(
        "span.clip.muted",
        named.map((name, at) => [at > 0 && ", ", name]),
        members.length > NAMED && ", …",
      ),
      added > 0 && badge(`${added} new`, "info"),
      h("small", count(samples, "sample")),
    );
  }

  function endRow(node) {
    if (node.retired)
      return h("li.muted", h("bdi.clip", `${title(node)}, merged into ${node.replaced_by.join(" and ")}`));
    const onMap = {
      href: context.within("map", { prototype: node.id }),
      "aria-label": `Show ${title(node)} on map`,
    };
    return h(
      "li",
      { "data-key": node.id, "aria-current": node.id === sought && "true" },
      portraits.link(node),
      node.label != null && labelChip(node.label),
      isNew(node) && badge("New", "info"),
      h("small", count(node.support, "sample"), " · ", h("a", onMap, "Map")),
    );
  }

  const folding = h(
    ".row.tight",
    button("Unfold all", () => setOpen(forks.map(idOf)), "quiet"),
    button("Fold all", () => setOpen(roots.filter(isFork).map(idOf)), "quiet"),
  );

  function show(ids) {
    found = ids;
    folding.hidden = Boolean(ids) || forks.length < 2;
    draw();
  }

  return { element, folding, show };
}

const idOf = ({ node }) => node.id;
const isFork = ({ parts }) => Boolean(parts);
const forksIn = (branch) => (isFork(branch) ? [branch, ...branch.parts.flatMap(forksIn)] : []);

/** Branches of `{ node, parts, members }`. An end has no `parts`. `members` are its current prototypes. */
function branchesOf(nodes) {
  const children = new Map([[null, []], ...nodes.map(({ id }) => [id, []])]);
  for (const node of nodes) children.get(node.parent).push(node);

  function branch(node) {
    const end = { node, members: node.retired ? [] : [node] };
    if (!children.get(node.id).length) return end;
    // A current prototype has a row of its own, even if others have budded from it.
    const parts = [...(node.retired ? [] : [end]), ...children.get(node.id).map(branch)];
    return { node, parts, members: parts.flatMap(({ members }) => members) };
  }

  return children.get(null).map(branch);
}

function openAtFirst(roots) {
  const [open, waiting] = [[], roots.filter(isFork)];
  let rows = roots.length;
  while (waiting.length) {
    const fork = waiting.sort((a, b) => a.members.length - b.members.length).pop();
    if (open.length && rows + fork.parts.length - 1 > FIRST_ROWS) continue;
    rows += fork.parts.length - 1;
    open.push(fork);
    waiting.push(...fork.parts.filter(isFork));
  }
  return open;
}
