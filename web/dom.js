// DOM and event helpers shared by the widgets.

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function createElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return populateElement(element, attributes, children);
}

export function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/** `onStart` receives the pointerdown event and returns the pointermove handler. */
export function onDrag(target, onStart) {
  target.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    event.stopPropagation();
    target.setPointerCapture(event.pointerId);
    target.onpointermove = onStart(event);
  });
  target.addEventListener("lostpointercapture", () => (target.onpointermove = null));
}

/** `onStep` receives x and y, each -1, 0 or 1. Stops the event, which would move the node. */
export function onArrowKey(target, onStep) {
  const offsets = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  target.addEventListener("keydown", (event) => {
    if (!(event.key in offsets)) return;
    event.preventDefault();
    event.stopPropagation();
    onStep(...offsets[event.key]);
  });
}
