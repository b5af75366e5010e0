// A way to enter one sample, for each kind of input. Each has an `element`, `read()` and `write(sample)`.

import { button, dropZone } from "./controls.js";
import { fill, h } from "./dom.js";
import { cell, hasPixels, usedColumns } from "./format.js";
import { picture, pictureOfFile, sampleView } from "./samples.js";
import { field, select } from "./widgets.js";

const PAD = 224;

/** `submit` is called when a sample is complete without a further press. */
export function editorFor(input, submit) {
  return { text: textEditor, vector: vectorEditor, table: tableEditor, image: imageEditor }[input.kind](
    input,
    submit,
  );
}

function textArea(submit) {
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  }

  return h("textarea", { rows: 4, required: true, dir: "auto", "data-focus": true, onkeydown });
}

function textEditor(_, submit) {
  const area = textArea(submit);
  return {
    element: field("Text", area, "Enter scores it. Shift and Enter starts a new line."),
    read: () => area.value,
    write: (sample) => (area.value = sample),
  };
}

function vectorEditor({ shape }, submit) {
  const area = textArea(submit);

  function parse(word) {
    if (!Number.isFinite(Number(word))) throw new Error(`"${word}" is not a number.`);
    return Number(word);
  }

  return {
    element: field("Numbers", area, `${shape[0]} of them, parted by commas or spaces.`),
    read: () => (area.value.match(/[^\s,;[\]]+/g) ?? []).map(parse),
    write: (sample) => (area.value = sample.map(cell).join(", ")),
  };
}

function tableEditor(input) {
  const choices = [
    ["", "Missing"],
    ["true", "true"],
    ["false", "false"],
  ];
  const control = ({ type }) =>
    type === "boolean"
      ? select(choices, {})
      : type === "text"
        ? h("textarea", { rows: 3, dir: "auto" })
        : h("input", type === "number" && { type, step: "any" });
  const { time, entity } = input.series ?? {};
  const used = usedColumns(input);
  const placing = [time, entity].filter((name) => name && !used.some((column) => column.name === name));
  const columns = [...placing.map((name) => ({ name })), ...used];
  const controls = columns.map((column) => [column, control(column)]);

  function valueOf({ type }, { value }) {
    if (value === "") return null;
    return type === "number" ? Number(value) : type === "boolean" ? value === "true" : value;
  }

  return {
    element: [
      h(".inputs", ...controls.map(([{ name }, element]) => field(name, element))),
      h("small", "An empty field counts as missing, and the reconstruction fills it in."),
    ],
    read: () =>
      Object.fromEntries(controls.map(([column, element]) => [column.name, valueOf(column, element)])),
    write(sample) {
      for (const [{ name }, element] of controls)
        element.value = sample[name] == null ? "" : cell(sample[name]);
    },
  };
}

function imageEditor(input, submit) {
  let sample = null;
  const shown = h(".chosen");
  const pad = hasPixels(input) && input.shape[2] === 1 && drawingPad(input, take);

  function take(next) {
    if (!(next instanceof File)) fill(shown);
    sample = next;
    submit();
  }

  async function takeFile([file]) {
    // The service reads formats that browsers can't draw, and it refuses what is no image.
    const drawn = await pictureOfFile(file, file.name).catch(() => null);
    if (pad) drawn ? pad.show(drawn) : pad.clear();
    fill(shown, drawn ? !pad && drawn : h("small", h("bdi", file.name), " can't be drawn by this browser."));
    take(file);
  }

  const zone = dropZone({
    text: "Drop an image, or choose one",
    hint: "PNG, JPEG, BMP, TIFF or WebP",
    accept: "image/png,image/jpeg,image/bmp,image/tiff,image/webp,.bmp,.tif,.tiff,.webp",
    take: takeFile,
  });
  return {
    element: [pad && pad.element, shown, zone],
    read() {
      if (!sample) throw new Error(`${pad ? "Draw or choose" : "Choose"} an image first.`);
      return sample;
    },
    write(next) {
      sample = next;
      if (pad) pad.show(picture(input, next));
      fill(shown, !pad && sampleView(input, next));
    },
  };
}

function drawingPad({ shape: [rows, columns], scale, offset }, take) {
  const zoom = Math.ceil(PAD / Math.max(rows, columns));
  const [width, height] = [columns * zoom, rows * zoom];
  const canvas = h("canvas.pad", { width, height, role: "img", "aria-label": "Drawing pad" });
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  Object.assign(pen, {
    strokeStyle: "#fff",
    lineCap: "round",
    lineJoin: "round",
    imageSmoothingEnabled: false,
  });
  pen.lineWidth = Math.max(1.3 * zoom, width / 12);
  const clear = () => pen.fillRect(0, 0, width, height);

  function trace(event) {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    const ratio = width / canvas.clientWidth;
    pen.lineTo(event.offsetX * ratio, event.offsetY * ratio);
    pen.stroke();
  }

  /** Each pixel is the mean of its block of the pad. */
  function pixel(row, column) {
    const { data } = pen.getImageData(column * zoom, row * zoom, zoom, zoom);
    const red = data.reduce((sum, byte, index) => (index % 4 ? sum : sum + byte), 0);
    return offset + ((scale - offset) * red) / (255 * zoom * zoom);
  }

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pen.beginPath();
    trace(event);
  };
  canvas.onpointermove = trace;
  canvas.onpointerup = () =>
    take(
      Array.from({ length: rows }, (_, row) => Array.from({ length: columns }, (_, at) => pixel(row, at))),
    );
  clear();
  return {
    element: h(".drawing", canvas, h(".row", h("small", "Draw here"), button("Clear", clear, "quiet"))),
    clear,
    show: (image) => pen.drawImage(image, 0, 0, width, height),
  };
}
