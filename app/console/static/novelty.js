// Why a sample on a card is novel: the fields at fault, and its score beside the threshold.

import { send } from "./api.js";
import { fill, h, whenVisible } from "./dom.js";
import { apart } from "./format.js";
import { sampleView } from "./samples.js";

export const explained = ({ path, signal }, sample, version) =>
  send("POST", `${path}/explain`, { body: { samples: [sample] }, signal, query: { version, top: 1 } });

export const scoreInWords = (score, threshold) =>
  `${apart(score, [threshold])}${threshold == null ? "" : `, threshold ${apart(threshold, [score])}`}`;

/** A card's picture of a sample. Once a novel row is in view, its odd fields move to the top. */
export function portrait(context, { sample, is_novel: isNovel, version }) {
  const { input } = context.model;
  const place = h(`.portrait.${input.kind}`, sampleView(input, sample, { brief: true }));

  function show({ results: [{ features }] }) {
    const odd = features.deviating.map(({ name }) => name);
    const why = odd.length > 0 && h("small", { dir: "auto" }, features.deviating[0].text);
    fill(place, sampleView(input, sample, { brief: true, odd }), why);
  }

  // The card is whole without it, and Explain says why if it can't be had.
  const explain = () => explained(context, sample, version).then(show, () => {});
  return isNovel && input.kind === "table" ? whenVisible(place, explain) : place;
}
