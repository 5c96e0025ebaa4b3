#!/usr/bin/env bash
# The nodes import the core relatively, so mypy must see the root as a package, and the checkout's
# folder may have any name. A link with a valid one stands in for it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
mkdir "$scratch/pack"
ln -s "$root"/{__init__.py,gsvton_core,nodes} "$scratch/pack"
ln -s "$root"/{gsvton_core,benchmarks,harness,scripts} "$scratch"
cd "$scratch"
mypy --config-file "$root/pyproject.toml" --cache-dir "$root/.mypy_cache" pack benchmarks harness scripts
