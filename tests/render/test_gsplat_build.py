"""When gsplat's extension is compiled. Stand-ins replace the GPU, the toolkit and the build."""

import logging
import os
import shutil
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from types import SimpleNamespace
from unittest import mock

import pytest
from filelock import FileLock, Timeout
from support.scenes import CancelledError

from gsvton_core.render import device, get_render_device, gsplat_build

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are POSIX files")


@pytest.fixture
def toolchain(tmp_path, monkeypatch, runtime):
    """A CUDA machine that can build gsplat, with ninja off PATH. `build` is the first render."""
    for name in "bin/c++", "cuda/bin/nvcc", "venv/ninja", "include/Python.h", "gsplat/__init__.py":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch(0o755)
    build = mock.Mock()
    monkeypatch.setattr("torch.utils.cpp_extension.CUDA_HOME", str(tmp_path / "cuda"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "extensions"))
    monkeypatch.setitem(sys.modules, "ninja", SimpleNamespace(BIN_DIR=str(tmp_path / "venv")))
    monkeypatch.setattr(gsplat_build.sysconfig, "get_path", lambda name: tmp_path / name)
    monkeypatch.setattr(gsplat_build, "_find_package_directory", lambda: tmp_path / "gsplat")
    monkeypatch.setattr(gsplat_build, "_LOCK_POLL_SECONDS", 0.01)
    monkeypatch.setattr(device, "_render_device_cache", {})
    monkeypatch.setattr(device, "verify_renderer", build)
    runtime.network_device = "cuda"
    return SimpleNamespace(build=build, lock_path=tmp_path / "extensions/gsplat_cuda.lock")


def test_build_runs_once_under_the_lock_with_ninja_on_path(toolchain, runtime, tmp_path):
    def check_environment(_device):
        assert shutil.which("ninja")
        with pytest.raises(Timeout):
            FileLock(toolchain.lock_path).acquire(0)

    toolchain.build.side_effect = check_environment
    assert [get_render_device(runtime).type for _ in range(2)] == ["cuda"] * 2, runtime.notices
    assert toolchain.build.call_count == 1 and os.environ["PATH"] == str(tmp_path / "bin")
    assert len(runtime.notices) == 1 and "minutes" in runtime.notices[0]


def test_second_process_waits_for_the_lock_and_can_cancel(toolchain, runtime):
    runtime.cancel_at, runtime.cancel_after = "Waiting for another process to compile gsplat", 0
    with FileLock(toolchain.lock_path), pytest.raises(CancelledError):
        get_render_device(runtime)
    toolchain.build.assert_not_called()
    assert get_render_device(runtime).type == "cuda"


@pytest.mark.parametrize("name", ["bin/c++", "venv/ninja", "include/Python.h"])
def test_missing_tool_is_named_without_a_build(toolchain, runtime, tmp_path, name):
    (tmp_path / name).unlink()
    assert [get_render_device(runtime).type for _ in range(2)] == ["cpu"] * 2
    toolchain.build.assert_not_called()
    assert len(runtime.notices) == 1 and name.partition("/")[2] in runtime.notices[0]


@pytest.mark.parametrize("cause", ["nvcc", "Windows", "ROCm"])
def test_common_configurations_only_log(toolchain, runtime, tmp_path, monkeypatch, caplog, cause):
    if cause == "nvcc":
        (tmp_path / "cuda/bin/nvcc").unlink()
    elif cause == "Windows":
        monkeypatch.setattr(gsplat_build, "sys", SimpleNamespace(platform="win32"))
        monkeypatch.setattr(gsplat_build, "version", lambda name: "1.5.3")
    else:
        monkeypatch.setattr("torch.version.hip", "7.0")
    with caplog.at_level(logging.INFO):
        assert get_render_device(runtime).type == "cpu"
    toolchain.build.assert_not_called()
    assert cause in caplog.text and not runtime.notices


@pytest.mark.parametrize(
    "name", [f"gsplat/csrc{EXTENSION_SUFFIXES[0]}", "extensions/gsplat_cuda/gsplat_cuda.so"]
)
def test_compiled_extension_starts_without_a_notice(toolchain, runtime, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).touch()
    assert get_render_device(runtime).type == "cuda" and not runtime.notices


def test_failed_build_is_logged_and_retried_only_on_request(toolchain, runtime, tmp_path):
    toolchain.build.side_effect = RuntimeError("Error building extension 'x':\nunsupported GNU")
    for _ in range(2):
        device._render_device_cache.clear()
        assert get_render_device(runtime).type == "cpu"
        (log_path,) = (tmp_path / "extensions").glob("*.log")
        assert log_path.name in runtime.notices[-1]
    assert toolchain.build.call_count == 1 and "unsupported GNU" in log_path.read_text()
    log_path.unlink()
    assert gsplat_build.find_build_blocker() is None


def test_failed_test_render_falls_back_to_the_cpu(toolchain, runtime):
    toolchain.build.side_effect = AttributeError("no kernel")
    assert get_render_device(runtime).type == "cpu"
    assert "no kernel" in runtime.notices[-1] and "rendered on the CPU" in runtime.notices[-1]
