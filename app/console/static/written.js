// The Overview as `gmat report --html` writes it: the console's own parts, drawn from replies in the file.

import { calendar, endOfChart, stepFor } from "./calendar.js";
import { directoryOf } from "./directory.js";
import { fill, h } from "./dom.js";
import { count, describeInput } from "./format.js";
import { briefing, eventEntry, newsPanel } from "./news.js";
import { circumstances, sampleView } from "./samples.js";
import { behindNotice, stepChoice, volumes } from "./volumes.js";
import { heading, moment, panel } from "./widgets.js";

const report = JSON.parse(document.getElementById("data").textContent);
const { model, zone, written_at: writtenAt } = report;
const directory = directoryOf({ input: model.input, prototypes: report.prototypes, zone });

function news() {
  const entry = (event) => eventEntry(event, { zone });
  return newsPanel("The latest events", report.events.map(entry));
}

function volumesPanel() {
  const [first, latest, now] = [report.first ?? writtenAt, report.latest ?? writtenAt, writtenAt].map(
    Date.parse,
  );
  const [step, place] = [stepChoice(stepFor(first, latest)), h(".stack")];

  function draw() {
    const dates = calendar(step.value, zone, endOfChart(step.value, latest, now));
    fill(place, volumes(directory, dates, report.activity[step.value]));
  }

  step.addEventListener("input", draw);
  draw();
  return panel(null, h(".row.apart", h("h2", "Volumes"), step), behindNotice(report), place);
}

function samplesPanel() {
  const card = (member) =>
    h(
      "li.card.member",
      h(`.portrait.${model.input.kind}`, sampleView(model.input, member.sample, { dated: true })),
      h(".facts", circumstances(member, zone)),
    );
  const section = ({ prototype, incident, members }) =>
    h(
      "li",
      h(
        "h3",
        incident
          ? h("span", "The incident of ", h("bdi", incident.entity ?? "the series"))
          : directory.link(prototype),
      ),
      h(`ul.cards.${model.input.kind}`, members.map(card)),
    );
  const sections = report.samples.filter(({ members }) => members.length);
  return sections.length > 0 && panel("Latest samples", h("ul.entries", sections.map(section)));
}

const about = [
  `${describeInput(model.input)}, with ${count(model.prototypes, "prototype")} in version ${model.active_version}. Written `,
  moment(writtenAt, zone),
  `. Times are by the clocks of ${zone}.`,
  !report.samples && " It holds no samples.",
];
fill(
  document.querySelector("main"),
  heading(model.name, about),
  briefing(directory, news(), report.groups, report.incidents),
  volumesPanel(),
  report.samples && samplesPanel(),
);
