// Renders splats with Spark, only when the view or the splats change.

import { Color, Scene, WebGLRenderer } from "three";
import { SparkRenderer, SplatMesh } from "@sparkjsdev/spark";

const MAX_PIXEL_RATIO = 2; // a third pixel per point costs a phone much and shows little
// These match the pack's own renderer, for which the Gaussians were fitted.
const RENDER_OPTIONS = {
  preBlurAmount: 0.3,
  blurAmount: 0,
  maxStdDev: 3,
  sortRadial: false,
  accumExtSplats: true, // float32 positions; half precision would blur a print
  enableLod: false,
};

export class Stage {
  #renderer;
  #spark;
  #orbit;
  #onIdle;
  #scene = new Scene();
  #meshes = new Map(); // by their splats
  #isFrameRequested = false;

  /** `onIdle` is called whenever the canvas shows the current splats, sorted for the view. */
  constructor(canvas, orbit, onIdle) {
    [this.#orbit, this.#onIdle] = [orbit, onIdle];
    this.#renderer = new WebGLRenderer({ canvas });
    this.#spark = new SparkRenderer({
      ...RENDER_OPTIONS,
      renderer: this.#renderer,
      onDirty: () => this.requestFrame(),
    });
    this.#scene.background = new Color(getComputedStyle(canvas.parentElement).backgroundColor);
    this.#scene.add(this.#spark);
    new ResizeObserver(() => this.requestFrame()).observe(canvas);
    // A phone discards the GPU's memory under pressure, and Spark cannot restore its buffers.
    canvas.addEventListener("webglcontextrestored", () => location.reload());
  }

  /** Shows the ExtSplats in `splatsList`, and disposes of all others. */
  async showSplats(splatsList) {
    const newSplats = splatsList.filter((splats) => splats.numSplats && !this.#meshes.has(splats));
    for (const [splats, mesh] of this.#meshes) {
      if (splatsList.includes(splats)) continue;
      this.#meshes.delete(splats);
      this.#scene.remove(mesh);
      mesh.dispose();
    }
    for (const splats of newSplats) {
      this.#meshes.set(splats, new SplatMesh({ extSplats: splats }));
      this.#scene.add(this.#meshes.get(splats));
    }
    await Promise.all([...this.#meshes.values()].map((mesh) => mesh.initialized));
    this.requestFrame();
  }

  requestFrame() {
    if (this.#isFrameRequested) return;
    this.#isFrameRequested = true;
    requestAnimationFrame(() => this.#renderFrame());
  }

  #renderFrame() {
    this.#isFrameRequested = false;
    const canvas = this.#renderer.domElement;
    const { clientWidth, clientHeight } = canvas;
    if (!clientWidth || !clientHeight) return;
    const ratio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
    const [width, height] = [clientWidth, clientHeight].map((side) => Math.round(side * ratio));
    if (canvas.width !== width || canvas.height !== height) {
      this.#renderer.setSize(width, height, false);
    }
    this.#orbit.resize(clientWidth, clientHeight);
    this.#orbit.updateCamera();
    this.#renderer.render(this.#scene, this.#orbit.camera);
    const { sorting, sortDirty } = this.#spark;
    if (!sorting && !sortDirty && !this.#isFrameRequested) this.#onIdle();
  }
}
