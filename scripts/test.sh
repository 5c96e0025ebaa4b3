#!/usr/bin/env bash
# Runs the tests, first installing whatever they need. Arguments go to pytest.
# GSVTON_TEST_HOST and GSVTON_TEST_PYTHON choose another ComfyUI: see test_environment.sh.
set -euo pipefail
# Relative paths are the caller's. Links stay unresolved, since an environment's python is one.
[[ -z ${GSVTON_TEST_HOST:-} ]] || GSVTON_TEST_HOST=$(realpath -ms "$GSVTON_TEST_HOST")
[[ ${GSVTON_TEST_PYTHON:-} != */* ]] || GSVTON_TEST_PYTHON=$(realpath -ms "$GSVTON_TEST_PYTHON")
cd "$(dirname "$0")/.."
source scripts/test_environment.sh
# Three workers share two cores, since a test often waits for the host, the browser or the network.
# A thread with nothing to do must therefore sleep.
export OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1
# Keep freed memory for the next array.
export MALLOC_MMAP_THRESHOLD_=$((32 << 20)) MALLOC_TRIM_THRESHOLD_=$((1 << 30))
python -P -m pytest -c tests/pytest.ini -n 3 --dist loadgroup --no-loadscope-reorder "${@:-tests}"
