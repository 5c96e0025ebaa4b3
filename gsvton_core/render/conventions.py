"""Rasterisation constants, equal to gsplat's so that the CPU and CUDA backends agree."""

NEAR_PLANE = 0.01  # world units; Gaussians at a smaller depth are culled
BLUR_VARIANCE = 0.3  # square pixels, added to the diagonal of each 2D covariance
FRUSTUM_MARGIN = 0.15  # fraction of the image size beyond each edge where the Jacobian is clamped
MIN_ALPHA = 1 / 255  # a Gaussian is skipped at pixels where its alpha is lower
MAX_ALPHA = 0.999  # keeps 1 - alpha, a divisor in the backward pass, above zero
MIN_TRANSMITTANCE = 1e-4  # compositing of a pixel stops at this transmittance
MEDIAN_TRANSMITTANCE = 0.5  # the median depth is where the transmittance first falls to this
