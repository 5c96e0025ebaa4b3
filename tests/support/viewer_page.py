"""Drives viewer.html in headless Chromium, with the network off."""

import io
import json
from contextlib import contextmanager

import numpy as np
from PIL import Image

from gsvton_core.render import render_splat
from gsvton_core.scene.camera import Camera
from gsvton_core.scene.orbit import compute_orbit_direction
from harness.canvas import _CHROMIUM_FLAGS, launch_chromium

DEGREES_PER_PIXEL = 0.4  # of a drag
BACKGROUND = 236 / 255, 236 / 255, 238 / 255


class ViewerPage:
    def __init__(self, page):
        self.page, self.errors, self.urls = page, [], []
        page.on("pageerror", lambda error: self.errors.append(error.message))
        page.on("console", lambda entry: entry.type == "error" and self.errors.append(entry.text))
        page.on("request", lambda request: self.urls.append(request.url))

    def wait_until_idle(self):
        self.page.locator("main[aria-busy=false]").wait_for()

    def drag(self, dx, dy=0):
        self.page.mouse.move(10, 100)
        self.page.mouse.down()
        self.page.mouse.move(10 + dx, 100 + dy)
        self.page.mouse.up()

    def send_touches(self, *frames):
        """Send a gesture, in which each of `frames` lists the x and y of every finger."""
        session = self.page.context.new_cdp_session(self.page)
        event_types = "touchStart", *["touchMove"] * (len(frames) - 1), "touchEnd"
        for event_type, fingers in zip(event_types, [*frames, []], strict=True):
            points = [{"id": index, "x": x, "y": y} for index, (x, y) in enumerate(fingers)]
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
        # Touch events are delivered with the next frame.
        self.page.evaluate("() => new Promise(requestAnimationFrame)")

    def capture_canvas(self):
        """Return the canvas as float RGB, once it is up to date."""
        self.wait_until_idle()
        self.page.locator("nav").evaluate("nav => nav.hidden = true")
        content = self.page.screenshot(clip=self.page.locator("canvas").bounding_box())
        self.page.locator("nav").evaluate("nav => nav.hidden = false")
        return np.asarray(Image.open(io.BytesIO(content)).convert("RGB")) / 255

    def render_expected(self, splat, shape, yaw, pitch=5, zoom=1):
        """Return the pack's own render of `splat`, with the page's framing."""
        limits = json.loads(self.page.locator("#manifest").text_content())["orbit"]
        centre, size = np.array(limits["centre"]), np.array(shape[1::-1])
        eye = centre + limits["distance"] * compute_orbit_direction(yaw, pitch)
        focal_length = zoom * (size / 2 / limits["halfExtents"]).min()
        camera = Camera.from_look_at(centre, eye, *size.tolist(), focal_length)
        return render_splat(splat, camera, background=BACKGROUND).image.clamp(0, 1).numpy()


def compute_foreground_psnr(actual, expected):
    """Return the PSNR in dB over the pixels where either image differs from the background."""
    is_foreground = (np.abs(np.array([actual, expected]) - BACKGROUND) > 0.02).any((0, 3))
    return -10 * np.log10(np.square(actual - expected)[is_foreground].mean())


@contextmanager
def open_viewer(url, width, height, **context_options):
    with launch_chromium(_CHROMIUM_FLAGS) as browser:
        viewport = {"width": width, "height": height}
        viewer = ViewerPage(browser.new_page(viewport=viewport, offline=True, **context_options))
        viewer.page.set_default_timeout(120_000)
        viewer.page.goto(url)
        yield viewer
