// Plain-text message lines at the bottom of a node. The widget is removed when there are none.
import { createElement } from "./dom.js";

const WIDGET_NAME = "gsvton_messages";
// In canvas units: six lines, after which the text scrolls. The templates reserve this height.
const MAX_HEIGHT = 92;
const MARGIN = 4; // around the element, in the classic renderer

// One per node for its lifetime: Vue keeps the mounted element if the widget is removed and added
// again between two renders.
const views = new WeakMap();

class MessageView {
  #content = createElement("div");
  #container = createElement(
    "div",
    { class: "gsvton-messages", tabindex: 0, "data-capture-wheel": "true" },
    this.#content,
  );
  #height = 0;
  #node;
  #signature = "[]";
  #widget = null;

  constructor(node) {
    this.#node = node;
    this.#container.style.maxHeight = `${MAX_HEIGHT}px`;
    new ResizeObserver(() => {
      // The content measures 0 while the node is off screen.
      this.#height = Math.min(this.#content.offsetHeight, MAX_HEIGHT) || this.#height;
      node.setDirtyCanvas(true, true);
    }).observe(this.#content);
  }

  setLines(lines) {
    const signature = JSON.stringify(lines);
    if (signature === this.#signature) return; // keeps the scroll position and the selection
    this.#signature = signature;
    this.#content.replaceChildren(
      ...lines.map(([kind, text]) => createElement("p", { class: `gsvton-${kind}` }, text)),
    );
    if (lines.length) {
      this.#widget ??= this.#addWidget();
    } else {
      this.#node.removeWidget(this.#widget);
      this.#widget = null;
    }
    this.#node.setDirtyCanvas(true, true);
  }

  #addWidget() {
    const options = { serialize: false, hideOnZoom: false, margin: MARGIN };
    const widget = this.#node.addDOMWidget(WIDGET_NAME, WIDGET_NAME, this.#container, options);
    widget.serialize = false;
    // A fixed height: with computeLayoutSize the text would take half of a preview's space.
    widget.computeLayoutSize = undefined;
    widget.computeSize = () => [0, this.#height + 2 * MARGIN];
    return widget;
  }
}

/** `lines` holds [kind, text] pairs; style.css colours each kind. */
export function displayLines(node, lines) {
  if (!views.has(node)) views.set(node, new MessageView(node));
  views.get(node).setLines(lines);
}
