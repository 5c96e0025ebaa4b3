"""Unrolls the necklace in a product photo into a straight chain and its rigid pendants."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..errors import TryOnError
from ..imaging.masks import dilate_mask, keep_largest_component
from ..imaging.resample import make_pixel_grid, reflect_coords, sample_image
from ..scene.curve import resample_curve
from ..scene.similarity import normalize_vectors
from ..segmentation.product_image import ProductImage
from .jewellery_cutout import extract_rgba, find_jewellery_mask, sample_rgba

# Default scale, in millimetres.
_WORN_WIDTH_MM = 130.0  # across the neck; also about the diameter of a chain laid in a circle
_MAX_DEFAULT_PENDANT_MM = 24.0  # a larger pendant at that scale indicates a close-up
_DEFAULT_SLACK_MM = 110.0  # beyond the neck's girth; gives the common 45 cm on a 34 cm neck

# Tracing of the inner edge.
_MAX_GAP_FRACTION = 0.012  # of the photo's longer side; joins links that the key separates
_RAY_COUNT = 360
_MIN_HIT_FRACTION = 0.9  # of the rays; with fewer, the chain does not pass below its centre
_MIN_OPENING_FRACTION = 0.1  # of the cut-out's width, as the shortest ray
_RAY_FILTER_SIZE = 15  # rays; bridges the notches between links or beads
_CURVE_SIGMA = 0.015  # of the curve's length
_ORIGIN_ROW_RANGE = 0.1, 0.6  # of the cut-out's height; the top may show a clasp or a faded end

# Pendants. Lengths are in chain widths.
_CHAIN_MARGIN = 1.3  # from the inner edge; anything further out may be a pendant
_MIN_PENDANT_DEPTH = 2.2  # from the inner edge; anything shallower is a larger link
_MAX_ATTACHMENT_FRACTION = 0.15  # of the chain's length; a wider part bends with the chain
_JOINT_DEPTH = 2  # pixels of a pendant that the chain keeps too, so that no gap opens
_REPEAT_START = 0.35  # of each half's length; a longer chain repeats the part beyond this


@dataclass(frozen=True, eq=False)
class Pendant:
    """A rigid part that hangs from the chain. Lengths are in texture pixels."""

    image: np.ndarray  # (H, W, 4) premultiplied RGBA, upright
    pivot: np.ndarray  # (2,), the (x, y) in `image` at which it is attached
    chain_coords: np.ndarray  # (2,), the pivot's arc length and outward offset on the chain


@dataclass(frozen=True, eq=False)
class NecklaceTexture:
    """A straight chain, in texture pixels.

    Chain coordinates are the arc length from the lowest point toward the photo's right, and the
    outward offset from the chain's centre line.
    """

    strip: np.ndarray  # (H, W, 4) premultiplied RGBA; columns run along the chain
    origin: np.ndarray  # (2,), the (x, y) in `strip` of the chain coordinates' origin
    chain_width: float
    photo_width: float  # of the whole necklace, as it lies in the product photo
    pendants: tuple[Pendant, ...]

    @property
    def max_offset(self) -> float:
        """The largest distance of the strip's edges from the centre line."""
        return float(max(self.origin[1], len(self.strip) - self.origin[1]))

    def compute_mm_per_pixel(self, size_mm: float) -> float:
        """Return the scale at which the largest pendant, or else the chain, is `size_mm` wide.

        0 selects the scale of a necklace that was photographed as it is worn.
        """
        widths = [float((part.image[..., 3] > 0.5).any(0).sum()) for part in self.pendants]
        if size_mm:
            return size_mm / max(max(widths, default=self.chain_width), 1.0)
        return min(_WORN_WIDTH_MM / self.photo_width, _MAX_DEFAULT_PENDANT_MM / max([1.0, *widths]))

    def sample_chain(self, lengths: np.ndarray, offsets: np.ndarray, spacing: float) -> np.ndarray:
        """Return premultiplied RGBA at the chain coordinates, averaged over `spacing` pixels."""
        end = np.where(lengths < 0, self.origin[0], self.strip.shape[1] - self.origin[0]) - spacing
        repeated = np.sign(lengths) * reflect_coords(np.abs(lengths), _REPEAT_START * end, end)
        lengths = np.where(np.abs(lengths) > end, repeated, lengths)
        return sample_rgba(self.strip, np.stack([lengths, offsets], -1) + self.origin, spacing)


def compute_default_length(neck_girth_mm: float) -> float:
    """Return the length in millimetres of a chain that ends just below the collarbones."""
    return neck_girth_mm + _DEFAULT_SLACK_MM


def extract_necklace_texture(product: ProductImage) -> NecklaceTexture:
    """Return the necklace in `product`, which hangs as a U or a V, or lies in a loop."""
    mask = find_jewellery_mask(product, "necklace")
    mask &= keep_largest_component(dilate_mask(mask, _MAX_GAP_FRACTION * max(mask.shape)))
    image = extract_rgba(product, mask, "necklace")
    mask = image[..., 3] > 0.5
    curve = _trace_inner_edge(mask, product.name)
    normals = normalize_vectors(np.gradient(curve, axis=0))[:, ::-1] * (-1, 1)

    pixel_coords = make_pixel_grid(mask.shape)
    is_visible = image[..., 3] > 0
    columns, depths = np.full(mask.shape, -1), np.zeros(mask.shape)
    columns[is_visible] = KDTree(curve).query(pixel_coords[is_visible])[1]
    nearest = columns[is_visible]
    depths[is_visible] = np.vecdot(pixel_coords[is_visible] - curve[nearest], normals[nearest])
    is_traced = (columns > 0) & (columns < len(curve) - 1)
    column_depths = np.zeros(len(curve))
    np.maximum.at(column_depths, columns[is_traced & mask], depths[is_traced & mask])
    chain_width = max(float(np.median(column_depths[column_depths > 0])), 1.0)

    # The median of the lowest points is the middle of a flat bottom too.
    lowest_column = float(np.median(np.flatnonzero(curve[:, 1] > curve[:, 1].max() - 1)))
    chain_image, pendants = image.copy(), []
    labels, _ = ndimage.label(is_traced & (depths > _CHAIN_MARGIN * chain_width), np.ones((3, 3)))
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        part_mask, part_depths = labels[box] == label, depths[box]
        if part_depths[part_mask].max() < _MIN_PENDANT_DEPTH * chain_width:
            continue
        joint_mask = part_mask & (part_depths < part_depths[part_mask].min() + _JOINT_DEPTH)
        joint_columns = columns[box][joint_mask]
        if np.ptp(joint_columns) > _MAX_ATTACHMENT_FRACTION * len(curve):
            continue
        pivot, column = pixel_coords[box][joint_mask].mean(0), round(joint_columns.mean())
        offset = (pivot - curve[column]) @ normals[column] - chain_width / 2
        pendants.append(
            Pendant(
                image[box] * part_mask[..., None],
                pivot - (box[1].start, box[0].start),
                np.array([column - lowest_column, offset]),
            )
        )
        chain_image[box][part_mask & ~joint_mask] = 0
    chain_depths = depths[is_traced & (chain_image[..., 3] > 0.5)]
    offsets = np.arange(max(chain_depths.min(), -chain_width) - 2, chain_depths.max() + 2)
    strip = sample_image(chain_image, *np.moveaxis(curve + offsets[:, None, None] * normals, -1, 0))
    origin = np.array([lowest_column, chain_width / 2 - offsets[0]]) + 0.5
    return NecklaceTexture(strip, origin, chain_width, mask.shape[1], tuple(pendants))


def _trace_inner_edge(mask: np.ndarray, name: str) -> np.ndarray:
    """Return points (N, 2), one pixel apart, along the inside of the lower part of `mask`.

    They run from the left of its widest row, through its lowest point, to the right.
    """
    height, width = mask.shape
    lefts, rights = mask.argmax(1), width - mask[:, ::-1].argmax(1)
    start, stop = (round(fraction * height) for fraction in _ORIGIN_ROW_RANGE)
    row = start + ((rights - lefts) * mask.any(1))[start : stop + 1].argmax()
    origin = np.array([(lefts[row] + rights[row]) / 2, row + 0.5])
    angles = np.linspace(np.pi, 0, _RAY_COUNT)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    ray_coords = origin + np.arange(np.hypot(height, width))[:, None, None] * directions
    is_hit = sample_image(mask, *np.moveaxis(ray_coords, -1, 0)) > 0.25
    has_hit, radii = is_hit.any(0), is_hit.argmax(0).astype(float)
    if has_hit.mean() < _MIN_HIT_FRACTION or radii[has_hit].min() < _MIN_OPENING_FRACTION * width:
        raise TryOnError(
            f"{name} shows no chain with an opening for the neck. Use an upright photo of the "
            "necklace alone, without a bust or a card, that hangs as a U or a V or lies in a loop."
        )
    radii = np.interp(range(_RAY_COUNT), np.flatnonzero(has_hit), radii[has_hit])
    radii = ndimage.grey_opening(radii, _RAY_FILTER_SIZE, mode="nearest")
    curve = resample_curve(origin + radii[:, None] * directions, 1)
    padding = len(curve) // 4  # point reflection keeps the ends from bending inward
    padded = np.pad(curve, ((padding, padding), (0, 0)), "reflect", reflect_type="odd")
    smoothed = ndimage.gaussian_filter1d(padded, _CURVE_SIGMA * len(curve), axis=0)
    return resample_curve(smoothed[padding:-padding], 1)
