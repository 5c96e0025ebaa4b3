// The camera's state. Angles are in degrees, in the upright frame: Y down, and yaw 0 in front.

import { MathUtils, PerspectiveCamera } from "three";

const MAX_ZOOM = 8; // a print's Gaussians are then a few pixels apart
const NEAR_PLANE = 0.01; // metres
const FAR_PLANE = 1000;

/** Zoom and pan only crop the image, so the camera never leaves the captured angles. */
export class Orbit {
  camera = new PerspectiveCamera(1, 1, NEAR_PLANE, FAR_PLANE);
  #limits;
  #width = 1;
  #height = 1;

  /** `limits` is the result of compute_orbit_limits. */
  constructor(limits) {
    this.#limits = limits;
    this.camera.up.set(0, -1, 0);
    this.reset();
  }

  reset() {
    this.yaw = this.#limits.startYaw;
    this.pitch = this.#limits.startPitch;
    this.zoom = 1;
    this.cropX = this.cropY = 0; // the crop's centre, in fractions of the whole image
  }

  resize(width, height) {
    [this.#width, this.#height] = [width, height];
  }

  rotate(yawDelta, pitchDelta) {
    const { yawRange, pitchRange } = this.#limits;
    this.yaw = MathUtils.clamp(this.yaw + yawDelta, ...(yawRange ?? [-Infinity, Infinity]));
    this.pitch = MathUtils.clamp(this.pitch + pitchDelta, ...pitchRange);
  }

  /** Moves the image by `dx` and `dy` pixels. */
  pan(dx, dy) {
    const limit = (1 - 1 / this.zoom) / 2;
    this.cropX = MathUtils.clamp(this.cropX - dx / this.#width / this.zoom, -limit, limit);
    this.cropY = MathUtils.clamp(this.cropY - dy / this.#height / this.zoom, -limit, limit);
  }

  /** Multiplies the zoom by `factor`, about the pixel at `x` and `y`. */
  zoomAt(factor, x = this.#width / 2, y = this.#height / 2) {
    const zoom = MathUtils.clamp(this.zoom * factor, 1, MAX_ZOOM);
    const growth = zoom / this.zoom - 1;
    this.zoom = zoom;
    this.pan(growth * (this.#width / 2 - x), growth * (this.#height / 2 - y));
  }

  updateCamera() {
    const { centre, distance, halfExtents } = this.#limits;
    const [yaw, pitch] = [this.yaw, this.pitch].map(MathUtils.degToRad);
    const { camera, zoom } = this;
    const aspect = this.#width / this.#height;
    camera.position.set(
      centre[0] + distance * Math.sin(yaw) * Math.cos(pitch),
      centre[1] - distance * Math.sin(pitch),
      centre[2] - distance * Math.cos(yaw) * Math.cos(pitch),
    );
    camera.lookAt(...centre);
    camera.updateMatrixWorld();
    camera.fov = MathUtils.radToDeg(2 * Math.atan(Math.max(halfExtents[0] / aspect, halfExtents[1])));
    const margin = (1 - 1 / zoom) / 2;
    camera.setViewOffset(
      aspect, 1, aspect * (margin + this.cropX), margin + this.cropY, aspect / zoom, 1 / zoom,
    );
  }
}
