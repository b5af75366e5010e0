// Handing a reply to the browser as a file. A plain link couldn't send the key.

import { h } from "./dom.js";

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
