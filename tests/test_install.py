"""Installation side effects, wheel availability and the installed package."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import requires, version
from pathlib import Path

import av
import pytest
from packaging.requirements import Requirement
from support.preconditions import require_precondition

from harness.server import PACK_DIRECTORY

pytestmark = pytest.mark.network


def run_command(*command):
    subprocess.run([str(argument) for argument in command], check=True)


def test_installation_preserves_host_package_versions():
    versions_path = Path(sys.prefix, "host_versions.json")
    require_precondition(
        versions_path.is_file(), "this environment was not built by scripts/test.sh"
    )
    host_versions = {
        package["name"]: package["version"] for package in json.loads(versions_path.read_text())
    }
    # Numba lags NumPy releases by some weeks, so pip may downgrade NumPy to a supported version.
    (numpy_specifier,) = (
        r.specifier for r in map(Requirement, requires("numba")) if r.name == "numpy"
    )
    if host_versions["numpy"] not in numpy_specifier:
        del host_versions["numpy"]
    assert (
        "torch" in host_versions
        and {name: version(name) for name in host_versions} == host_versions
    )


@pytest.mark.parametrize(
    ("platform", "python_version"),
    [
        # ComfyUI's portable builds, which are for Windows, bundle the older versions.
        ("windows", "3.12"),
        ("windows", "3.13"),
        ("windows", "3.14"),
        ("macos", "3.14"),
        ("x86_64-manylinux_2_28", "3.14"),
    ],
)
def test_every_requirement_has_a_wheel(platform, python_version, monkeypatch):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "15.0")
    target_arguments = (
        "--python-version",
        python_version,
        "--python-platform",
        platform,
        PACK_DIRECTORY / "requirements.txt",
    )
    resolve_command = (
        sys.executable,
        "-m",
        "uv",
        "pip",
        "compile",
        "--quiet",
        "--no-header",
        *target_arguments,
    )
    # By default, pip prefers the newest release even if it is only a source distribution.
    default_resolution = subprocess.check_output(resolve_command, text=True)
    assert default_resolution == subprocess.check_output(
        [*resolve_command, "--only-binary", ":all:"], text=True
    )


@pytest.mark.xdist_group("wheel")
def test_demo_runs_from_wheel_built_from_git_url(tmp_path, monkeypatch):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        PACK_DIRECTORY, source, ignore=shutil.ignore_patterns(".git", ".*env", ".*_cache")
    )
    monkeypatch.chdir(tmp_path)
    git_command = (
        "git",
        "-C",
        source,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
    )
    for arguments in ["init", "-q"], ["add", "."], ["commit", "-qm", "The working tree"]:
        run_command(*git_command, *arguments)
    run_command(
        sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", f"git+{source.as_uri()}"
    )
    (wheel,) = tmp_path.glob("*.whl")
    run_command(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-compile",
        "--target",
        site,
        wheel,
    )
    # Reuse the kernels that earlier tests compiled. Numba validates them by their source's hash.
    for path in PACK_DIRECTORY.glob("gsvton_core/**/*.nb[ci]"):
        (copy_path := site / path.relative_to(PACK_DIRECTORY)).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(path, copy_path)

    for name, directory in (
        ("PYTHONPATH", site),
        ("GSVTON_MODELS", "models"),
        ("GSVTON_CACHE", "kept"),
    ):
        monkeypatch.setenv(name, str(directory))
    for name in "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX":
        monkeypatch.delenv(name, raising=False)
    run_command(site / "bin/gsvton", "demo", "--out", "out")
    assert list(site.rglob("*.pyc")), "the installed copy did not run"
    assert list(site.rglob("*.html")), "the gallery template is missing from the wheel"
    assert list(site.rglob("*.npz")), "the prompt embeddings are missing from the wheel"
    assert len(list(Path("out").glob("[!.]*"))) == 6 and not Path("models").exists()
    with av.open("out/turntable.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    sun_fractions = [(frame[..., 0].astype(int) - frame[..., 2] > 130).mean() for frame in frames]
    assert len(frames) == 72
    assert sun_fractions[0] > 0.004 > sun_fractions[36]
