"""Gradient descent on Gaussians. Lengths are in metres, in the upright coordinate frame."""
