"""A brute-force float64 reference renderer that evaluates every Gaussian at every pixel."""

import torch

from gsvton_core.render import conventions as rules


def compute_rotation_matrices(wxyz):
    w, x, y, z = torch.nn.functional.normalize(wxyz, dim=1).T
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    return torch.stack([torch.stack(row, dim=1) for row in rows], dim=1)


def render_reference(splat, camera, values):
    """Return blended `values` (H, W, C), and alpha, mean depth and median depth, each (H, W)."""
    rotation = torch.tensor(camera.rotation)
    camera_points = splat.positions.double() @ rotation.T + torch.tensor(camera.translation)
    order = camera_points[:, 2].argsort()
    order = order[camera_points[order, 2] > rules.NEAR_PLANE]
    camera_points, depth, splat = camera_points[order], camera_points[order, 2], splat.select(order)

    focal, principal_point, size = torch.tensor(
        camera.parameter_vector[[2, 3, 4, 5, 0, 1]]
    ).reshape(3, 2)
    slope, margin = camera_points[:, :2] / depth[:, None], rules.FRUSTUM_MARGIN * size
    clamped_slope = slope.clamp(
        (-principal_point - margin) / focal, (size - principal_point + margin) / focal
    )
    jacobian = torch.cat(
        [torch.eye(2).expand(len(clamped_slope), 2, 2), -clamped_slope[..., None]], dim=2
    )
    jacobian = jacobian * focal[:, None] / depth[:, None, None]
    covariance_factor = (
        jacobian
        @ rotation
        @ (compute_rotation_matrices(splat.wxyz.double()) * splat.scales[:, None])
    )
    conic = torch.linalg.inv(
        covariance_factor @ covariance_factor.mT + rules.BLUR_VARIANCE * torch.eye(2)
    )

    grid = torch.meshgrid(torch.arange(camera.width), torch.arange(camera.height), indexing="xy")
    offset = torch.stack(grid, dim=-1)[:, :, None] + 0.5 - (slope * focal + principal_point)
    falloff = torch.exp(-0.5 * torch.einsum("hwni,nij,hwnj->hwn", offset, conic, offset))
    alpha = (splat.opacities * falloff).clamp(max=rules.MAX_ALPHA)
    alpha = alpha * (alpha > rules.MIN_ALPHA)
    transmittance_after = (1 - alpha).cumprod(dim=2)
    transmittance_before = torch.cat(
        [torch.ones_like(transmittance_after[..., :1]), transmittance_after[..., :-1]], dim=2
    )
    weight = alpha * transmittance_before * (transmittance_before > rules.MIN_TRANSMITTANCE)
    total_alpha = weight.sum(2)
    median_depth = (((transmittance_before > 0.5) & (transmittance_after <= 0.5)) * depth).sum(2)
    return (
        weight @ values.double()[order],
        total_alpha,
        weight @ depth / total_alpha.clamp_min(1e-6),
        median_depth,
    )
