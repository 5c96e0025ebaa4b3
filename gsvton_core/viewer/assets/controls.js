// Maps mouse, touch and keyboard input to an Orbit.

const DEGREES_PER_PIXEL = 0.4;
const MAX_TILT_ZOOM = 1.2; // above it, a vertical drag pans instead of tilting
const WHEEL_PIXELS = [1, 16, 400]; // per unit of each deltaMode
const WHEEL_ZOOM_RATE = 0.002; // of the logarithm of the zoom, per pixel
const ZOOM_STEP = 1.5;
const DOUBLE_CLICK_ZOOM = 3;
const KEY_STEP = 25; // pixels of the equivalent drag

/** Returns the centroid of `pointers`, and their mean distance from it. */
function measurePointers(pointers) {
  const points = [...pointers.values()];
  const average = (select) => points.reduce((sum, p) => sum + select(p), 0) / points.length;
  const [x, y] = [average((point) => point.x), average((point) => point.y)];
  return { x, y, radius: average((point) => Math.hypot(point.x - x, point.y - y)) };
}

/** Lets input on `canvas` and the view buttons change `orbit`, and then calls `onChange`. */
export function attachControls(canvas, orbit, onChange) {
  const pointers = new Map();
  const addListener = (target, type, listener) =>
    target.addEventListener(type, (event) => (listener(event), onChange()), { passive: false });

  function applyDrag(dx, dy) {
    const isTilting = orbit.zoom <= MAX_TILT_ZOOM;
    orbit.rotate(-dx * DEGREES_PER_PIXEL, isTilting ? dy * DEGREES_PER_PIXEL : 0);
    if (!isTilting) orbit.pan(0, dy);
  }

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
  });
  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, (event) => pointers.delete(event.pointerId));
  }
  canvas.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = measurePointers(pointers);
    pointers.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
    const after = measurePointers(pointers);
    const [dx, dy] = [after.x - before.x, after.y - before.y];
    if (before.radius && after.radius) orbit.zoomAt(after.radius / before.radius, before.x, before.y);
    if (pointers.size > 1 || event.shiftKey || event.buttons > 1) orbit.pan(dx, dy);
    else applyDrag(dx, dy);
    onChange();
  });
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  addListener(canvas, "wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * WHEEL_PIXELS[event.deltaMode];
    orbit.zoomAt(Math.exp(-pixels * WHEEL_ZOOM_RATE), event.offsetX, event.offsetY);
  });
  addListener(canvas, "dblclick", (event) => {
    const factor = orbit.zoom > MAX_TILT_ZOOM ? 0 : DOUBLE_CLICK_ZOOM;
    orbit.zoomAt(factor, event.offsetX, event.offsetY);
  });

  const keyActions = {
    ArrowLeft: () => applyDrag(-KEY_STEP, 0),
    ArrowRight: () => applyDrag(KEY_STEP, 0),
    ArrowUp: () => applyDrag(0, KEY_STEP),
    ArrowDown: () => applyDrag(0, -KEY_STEP),
    "+": () => orbit.zoomAt(ZOOM_STEP),
    "-": () => orbit.zoomAt(1 / ZOOM_STEP),
    Home: () => orbit.reset(),
  };
  addListener(canvas, "keydown", (event) => {
    if (!Object.hasOwn(keyActions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keyActions[event.key]();
  });
  for (const [id, key] of Object.entries({ "zoom-in": "+", "zoom-out": "-", reset: "Home" })) {
    addListener(document.getElementById(id), "click", keyActions[key]);
  }
}
