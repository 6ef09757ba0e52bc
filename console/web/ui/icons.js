// Line drawings on a grid of 16 by 16.

const outlines = {
  box: "M8 1.8 13.8 5v6L8 14.2 2.2 11V5zM2.4 5.1 8 8.2l5.6-3.1M8 8.2v5.8",
  fork: "M4 5v6M12 5v.5A2.5 2.5 0 0 1 9.5 8H4M4 2a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3M12 2a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3M4 11a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3",
  layers: "M8 2 14 5.2 8 8.4 2 5.2zM2 8.2l6 3.2 6-3.2M2 11l6 3.2 6-3.2",
  shield: "M8 1.8 13 3.6V8c0 3-2 5-5 6.2C5 13 3 11 3 8V3.6zM5.8 8l1.6 1.6 2.8-3",
  prompt: "M3 4.5 6.5 8 3 11.5M8.5 12H13",
  file: "M4 1.8h5l3.2 3.2v9.2H4zM9 1.8V5h3.2",
  folder: "M1.8 3.5h4.4l1.5 1.8h6.5v7.5H1.8z",
  link: "M3 13V9.5A3.5 3.5 0 0 1 6.5 6H13M10 3l3 3-3 3",
  globe: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M2 8h12M8 2c-3 3.5-3 8.5 0 12 3-3.5 3-8.5 0-12",
  pulse: "M1.5 8h3L6.5 3l3 10 2-5h3",
  dot: "M8 7a1 1 0 1 0 0 2 1 1 0 0 0 0-2",
  alert: "M8 2.2 14.3 13.3H1.7zM8 6.5v3M8 11.4v.1",
  info: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 7.5V11M8 5.2v.1",
  plus: "M8 3v10M3 8h10",
  more: "M3 7.5v1M8 7.5v1M13 7.5v1",
  download: "M8 2.5v8M4.8 7.5 8 10.7l3.2-3.2M3 13.5h10",
  upload: "M8 11V3M4.8 5.8 8 2.6l3.2 3.2M3 13.5h10",
  close: "M4 4l8 8M12 4l-8 8",
};

/** @typedef {keyof typeof outlines} IconName */

/** @param {IconName} name */
export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const drawing = document.createElementNS(namespace, "svg");
  drawing.setAttribute("viewBox", "0 0 16 16");
  drawing.setAttribute("class", `icon icon-${name}`);
  drawing.setAttribute("aria-hidden", "true");
  drawing
    .appendChild(document.createElementNS(namespace, "path"))
    .setAttribute("d", outlines[name]);
  return drawing;
}
