// Before/after viewer: dragging the image changes the frame, dragging the divider moves the split.
import { api } from "../../scripts/api.js";
import { clamp, createElement, onArrowKey, onDrag } from "./dom.js";

const ARROW_STEP = 0.05; // of the image's width

export class Compare {
  #pairs = [];
  #isLooping = true;
  #frameIndex = 0;
  #isFrameUserSet = false;
  #aspect = 1;
  #split = 0.5; // as a fraction of the image's width
  #joinedUrls = "";
  #before = createElement("div", { class: "gsvton-before" });
  #after = createElement("div", { class: "gsvton-after" });
  #divider = createElement("div", {
    class: "gsvton-divider",
    role: "slider",
    tabindex: 0,
    "aria-label": "Before and after",
  });
  #stage = createElement(
    "div",
    { class: "gsvton-stage", tabindex: 0, hidden: "" },
    this.#after,
    this.#before,
    this.#divider,
  );
  #caption = createElement("span", {}, "Run to compare.");
  element = createElement(
    "div",
    { class: "gsvton-panel gsvton-compare" },
    this.#stage,
    createElement("footer", {}, this.#caption),
  );

  constructor() {
    // Not the cqh unit, which is 0 in a Vue node whose height comes from its content.
    new ResizeObserver(([{ contentRect }]) =>
      this.#stage.style.setProperty("--height", `${contentRect.height}px`),
    ).observe(this.#stage);
    onDrag(this.#stage, (downEvent) => {
      if (this.#pairs.length === 1) {
        this.#setSplitFromPointer(downEvent);
        return (moveEvent) => this.#setSplitFromPointer(moveEvent);
      }
      const startFrame = this.#frameIndex;
      const framesPerPixel = this.#pairs.length / this.#stage.getBoundingClientRect().width;
      return (moveEvent) =>
        this.#selectFrame(
          startFrame - Math.round((moveEvent.clientX - downEvent.clientX) * framesPerPixel),
        );
    });
    onDrag(this.#divider, () => (moveEvent) => this.#setSplitFromPointer(moveEvent));
    onArrowKey(this.#stage, (x) => this.#selectFrame(this.#frameIndex - x));
    onArrowKey(this.#divider, (x) => this.#setSplit(this.#split + ARROW_STEP * x));
  }

  show({ pairs, first, loops, aspect, splits }) {
    const joinedUrls = pairs.join();
    if (joinedUrls === this.#joinedUrls) return; // a cached execution does not reset the view
    this.#joinedUrls = joinedUrls;
    // A new result keeps the user's frame, unless its split is null (no visible change).
    const keepsFrame =
      this.#isFrameUserSet &&
      pairs.length === this.#pairs.length &&
      splits[this.#frameIndex] !== null;
    const frame = keepsFrame ? this.#frameIndex : first;
    this.#isFrameUserSet = keepsFrame;
    this.#aspect = aspect;
    this.#stage.style.setProperty("--aspect", aspect);
    this.#setSplit(splits[frame]);
    this.#isLooping = loops;
    this.#pairs = pairs.map((pair) =>
      pair.map((url) => createElement("img", { src: api.apiURL(url), draggable: false })),
    );
    this.#caption.textContent =
      pairs.length > 1 ? "Drag to turn. Drag the line to compare." : "Drag to compare.";
    this.#stage.hidden = false;
    this.#showFrame(frame);
  }

  #selectFrame(frame) {
    this.#isFrameUserSet = true;
    this.#showFrame(frame);
  }

  #showFrame(frame) {
    const frameCount = this.#pairs.length;
    this.#frameIndex = this.#isLooping
      ? ((frame % frameCount) + frameCount) % frameCount
      : clamp(frame, 0, frameCount - 1);
    const [before, after] = this.#pairs[this.#frameIndex];
    this.#before.replaceChildren(before);
    this.#after.replaceChildren(after);
  }

  #setSplitFromPointer(event) {
    const { left, width, height } = this.#stage.getBoundingClientRect();
    const imageWidth = Math.min(width, height * this.#aspect);
    this.#setSplit(0.5 + (event.clientX - left - width / 2) / imageWidth);
  }

  #setSplit(fraction) {
    this.#split = clamp(fraction, 0, 1);
    this.#stage.style.setProperty("--fraction", this.#split);
    this.#divider.ariaValueNow = Math.round(100 * this.#split);
  }
}
