#!/usr/bin/env bash
# Imports every module and runs the demo on the oldest supported Python, which some of ComfyUI's
# portable builds bundle. That interpreter must be installed.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/test_environment.sh

version=$(sed -nE 's/^requires-python = ">=([0-9.]+)"$/\1/p' pyproject.toml)
environment="$PWD/.testenv/python$version"
# Without PYENV_VERSION, pyenv would follow .python-version.
PYENV_VERSION=$version "python$version" -m venv --clear --without-pip "$environment"
uv pip install --quiet --python "$environment" -r .testenv/venv/host.txt -r requirements.txt

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
export GSVTON_CACHE="$scratch/cache"
"$environment/bin/python" scripts/import_all_modules.py .testenv/ComfyUI
"$environment/bin/python" -m gsvton_core demo --out "$scratch/demo"
