"""Times Newton's Style3D solver on a scene that `benchmarks.cloth_solver` wrote.

python benchmarks/cloth_style3d.py SCENE.npz SUBSTEP_COUNT

It needs only `newton`, so it can run in a separate environment. The last line of its output is the
CPU seconds per simulated second.
"""

import argparse
import time
from importlib import import_module

import numpy as np

_FRAME_DURATION = 1 / 60  # s; this and the next three are the settings of Newton's own example
_ITERATION_COUNT = 4
_CONTACT_STIFFNESS = 10.0
_CONTACT_DAMPING = 1e-5
_TIMED_FRAME_COUNT = 3  # after one frame that compiles the kernels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene_path")
    parser.add_argument("substep_count", type=int)
    arguments = parser.parse_args()
    scene = np.load(arguments.scene_path)
    newton, warp = import_module("newton"), import_module("warp")
    warp.set_device("cpu")
    solver_type = newton.solvers.SolverStyle3D
    density, stretch, shear, bending, friction, clearance = scene["parameters"].tolist()

    builder = newton.ModelBuilder(up_axis=newton.Axis.Y)
    solver_type.register_custom_attributes(builder)
    newton.solvers.style3d.add_cloth_mesh(
        builder,
        pos=warp.vec3(),
        rot=warp.quat_identity(),
        vel=warp.vec3(),
        vertices=scene["positions"].tolist(),
        indices=scene["faces"].ravel().tolist(),
        panel_verts=scene["flat_points"].tolist(),
        density=density,
        particle_radius=clearance,
        tri_aniso_ke=warp.vec3(stretch, stretch, shear),
        edge_aniso_ke=warp.vec3(bending),
    )
    builder.add_shape_mesh(
        -1, mesh=newton.Mesh(scene["body_vertices"], scene["body_faces"].ravel())
    )
    model = builder.finalize()
    model.soft_contact_ke, model.soft_contact_kd = _CONTACT_STIFFNESS, _CONTACT_DAMPING
    model.soft_contact_mu = friction
    model.set_gravity((0.0, 9.81, 0.0))
    solver = solver_type(model, config=solver_type.Config(iterations=_ITERATION_COUNT))
    pipeline = newton.CollisionPipeline(model)
    state, next_state = model.state(), model.state()
    control, contacts = model.control(), pipeline.contacts()

    end_times = []
    for _ in range(1 + _TIMED_FRAME_COUNT):
        pipeline.collide(state, contacts)
        for _ in range(arguments.substep_count):
            state.clear_forces()
            solver.step(
                state, next_state, control, contacts, _FRAME_DURATION / arguments.substep_count
            )
            state, next_state = next_state, state
        end_times.append(time.process_time())
    fall = np.median(state.particle_q.numpy()[:, 1] - scene["positions"][:, 1])
    if not fall > 0:
        raise RuntimeError(f"the cloth must fall under gravity, but moved by {fall} m")
    print((end_times[-1] - end_times[0]) / (_TIMED_FRAME_COUNT * _FRAME_DURATION))


if __name__ == "__main__":
    main()
