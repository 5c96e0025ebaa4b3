// Editor for garment and wrist landmarks. The node's text widget is the only stored state.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { clamp, createElement, createSvgElement, onArrowKey, onDrag } from "./dom.js";

const ENTRY_PATTERN = /(?:([a-z]+)[\s:=(]+)?(-?[\d.]+)\s*%?[\s,]+(-?[\d.]+)/g;
const PHOTO_ID_PATTERN = /\(photo (\w+)\)/;
// As fractions of the view's longer side.
const MARGIN = 0.05;
const HANDLE_RADIUS = 0.018;
const ARROW_STEP = 0.004;

export class PointEditor {
  #textWidget;
  #content;
  #view;
  #points = [];
  #svg = createSvgElement("svg");
  #caption = createElement("span", {}, "Run to see the points.");
  #footer = createElement("footer", {}, this.#caption);
  element = createElement(
    "div",
    { class: "gsvton-panel gsvton-points" },
    createElement("div", { class: "gsvton-stage" }, this.#svg),
    this.#footer,
  );

  constructor(textWidget) {
    this.#textWidget = textWidget;
    const callback = textWidget.callback;
    textWidget.callback = (...values) => {
      callback?.apply(textWidget, values);
      if (this.#content) this.#updatePoints();
    };
  }

  show(content) {
    this.#content = content;
    this.#points = content.points.map((detected) => ({
      detected,
      handle: this.#createHandle(detected.name),
    }));
    const images = content.views.toReversed().map(({ address, box: [x, y, width, height] }) =>
      createSvgElement("image", { href: api.apiURL(address), x, y, width, height }),
    );
    this.#svg.replaceChildren(...images, ...this.#points.map((point) => point.handle));
    this.#caption.textContent = content.caption;
    const views = content.views.length > 1 ? content.views : [];
    this.#footer.replaceChildren(
      this.#caption,
      ...views.map((view) => createButton(view.name, () => this.#setView(view))),
      createButton("Reset", () => this.#setText("")),
    );
    this.#setView(content.views[0]);
  }

  #createHandle(name) {
    const handle = createSvgElement(
      "g",
      { tabindex: 0, "aria-label": name },
      createSvgElement("circle", { r: 10 }),
      createSvgElement("text", { y: 30 }, name),
    );
    const getPoint = () => this.#points.find((point) => point.handle === handle);
    onDrag(handle, (downEvent) => {
      const { x, y } = getPoint();
      const { width, height } = this.#svg.getBoundingClientRect();
      const box = this.#svg.viewBox.baseVal;
      const scale = Math.max(box.width / width, box.height / height);
      return ({ clientX, clientY }) =>
        this.#movePoint(
          getPoint(),
          x + (clientX - downEvent.clientX) * scale,
          y + (clientY - downEvent.clientY) * scale,
        );
    });
    onArrowKey(handle, (directionX, directionY) => {
      const step = ARROW_STEP * this.#longerSide;
      const point = getPoint();
      this.#movePoint(point, point.x + directionX * step, point.y + directionY * step);
    });
    return handle;
  }

  get #longerSide() {
    return Math.max(...this.#view.box.slice(2));
  }

  #setView(view) {
    this.#view = view;
    const [left, top, width, height] = view.box;
    const margin = MARGIN * this.#longerSide;
    const box = [left - margin, top - margin, width + 2 * margin, height + 2.5 * margin];
    this.#svg.setAttribute("viewBox", box.join(" "));
    this.#updatePoints();
  }

  /** Positions each point at its coordinates in the text, or else at its detected coordinates. */
  #updatePoints() {
    const { stamp, unit, isOneSet } = this.#content;
    const text = this.#textWidget.value.toLowerCase();
    const isForThisPhoto = (PHOTO_ID_PATTERN.exec(text)?.[1] ?? stamp) === stamp;
    const entries = isForThisPhoto ? [...text.matchAll(ENTRY_PATTERN)] : [];
    const findPoints = (name) => this.#points.filter((point) => point.detected.name === name);
    this.#points.forEach((point, index) => {
      const { detected, handle } = point;
      const matches = isOneSet ? entries : entries.filter(([, name]) => name === detected.name);
      const sameNamePoints = findPoints(detected.name);
      // A single entry for a pair is mirrored by the node, so the last execution's values apply.
      const hasExplicitEntry = isOneSet || matches.length === sameNamePoints.length;
      const entry = hasExplicitEntry && matches[isOneSet ? index : sameNamePoints.indexOf(point)];
      point.x = unit[0] * (entry ? entry[2] : detected.x);
      point.y = unit[1] * (entry ? entry[3] : detected.y);
      point.isUserSet = matches.length > 0;
      handle.classList.toggle("gsvton-given", point.isUserSet);
      const scale = (HANDLE_RADIUS * this.#longerSide) / 10;
      handle.setAttribute("transform", `translate(${point.x} ${point.y}) scale(${scale})`);
    });
  }

  #movePoint(movedPoint, x, y) {
    const { stamp, unit, isOneSet } = this.#content;
    const [left, top, width, height] = this.#view.box;
    movedPoint.x = clamp(x, left, left + width);
    movedPoint.y = clamp(y, top, top + height);
    const roundCoordinate = (value) => Number(value.toFixed(1));
    const entries = this.#points
      .filter(
        (point) => isOneSet || point.isUserSet || point.detected.name === movedPoint.detected.name,
      )
      .map(
        ({ detected, x, y }) =>
          `${detected.name} ${roundCoordinate(x / unit[0])},${roundCoordinate(y / unit[1])}`,
      );
    this.#setText(`${entries.join("; ")} (photo ${stamp})`);
  }

  #setText(text) {
    this.#textWidget.value = text;
    this.#updatePoints();
    app.canvas.setDirty(true);
  }
}

function createButton(label, onclick) {
  return Object.assign(createElement("button", { type: "button" }, label), { onclick });
}
