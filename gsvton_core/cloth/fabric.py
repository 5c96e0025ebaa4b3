"""The mechanical properties of fabrics, and the presets."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Fabric:
    """A material. Each stiffness is per unit of width, so it does not depend on the mesh."""

    areal_density: float  # kg/m^2
    stretch_stiffness: float  # N/m, along the warp and the weft
    shear_stiffness: float  # N/m per radian between the warp and the weft
    bending_rigidity: float  # N m
    friction: float  # Coulomb coefficient against the body
    thickness: float  # m

    @property
    def bending_length(self) -> float:
        """Peirce's bending length in metres, which sets the width of the folds."""
        return (self.bending_rigidity / (self.areal_density * GRAVITY)) ** (1 / 3)


GRAVITY = 9.81  # m/s^2, along +y

FABRIC_PRESETS: Mapping[str, Fabric] = {
    "jersey": Fabric(0.17, 250.0, 12.0, 2.5e-6, 0.5, 0.0008),
    "knit": Fabric(0.35, 500.0, 25.0, 1.8e-5, 0.6, 0.003),
    "woven cotton": Fabric(0.13, 2000.0, 25.0, 6e-6, 0.45, 0.0004),
    "denim": Fabric(0.42, 6000.0, 150.0, 8e-5, 0.5, 0.0012),
    "silk": Fabric(0.06, 1000.0, 4.0, 5e-7, 0.3, 0.0002),
    "leather": Fabric(0.8, 10000.0, 1500.0, 4e-4, 0.6, 0.0015),
    "padded": Fabric(0.35, 3000.0, 150.0, 5e-4, 0.4, 0.012),
}
