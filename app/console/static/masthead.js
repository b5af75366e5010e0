// The bar at the top of every page, and the choice of light or dark.

import { fill, h } from "./dom.js";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("gmat.theme") ?? "";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("gmat.theme", root.dataset.theme);
}

export function masthead(home, place, ...links) {
  const name = "Switch between light and dark";
  fill(
    document.getElementById("top"),
    h("a.brand", { href: home }, h("img", { src: "console/icon.svg", alt: "" }), "gmat"),
    h("span.place.clip", place),
    h("button.quiet.theme", { type: "button", onclick: switchTheme, "aria-label": name, title: name }),
    links,
  );
}
