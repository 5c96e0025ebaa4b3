# shellcheck shell=bash
# Source this from the repository's root. It builds .testenv (a virtual environment, a ComfyUI and
# MediaPipe's models) if need be, and activates it.
#
# GSVTON_TEST_HOST names another ComfyUI checkout. Its requirements go into a second environment,
# layered over the default one or, if GSVTON_TEST_PYTHON is set, over that interpreter's packages.
# Neither the checkout's requirements nor ours change the environment underneath.

testenv="$PWD/.testenv"
default_host="$testenv/ComfyUI"
GSVTON_TEST_HOST=$(realpath -ms "${GSVTON_TEST_HOST:-$default_host}")
export GSVTON_TEST_HOST GSVTON_MODELS="$testenv/models"
if [[ $GSVTON_TEST_HOST != "$default_host" && ! -f $GSVTON_TEST_HOST/main.py ]]; then
    echo "GSVTON_TEST_HOST must be a ComfyUI checkout, but $GSVTON_TEST_HOST has no main.py." >&2
    return 1
fi

system_packages=(libgl1 libglib2.0-0 libegl1 libgles2 chromium)
if command -v apt-get >/dev/null; then
    found=$(/sbin/ldconfig -p | grep -oE 'lib(GL|EGL|GLESv2|glib-2\.0)\.so\.[0-9]' | sort -u | wc -l) || true
    if ((found < 4)) || ! command -v "${GSVTON_TEST_BROWSER:-chromium}" >/dev/null; then
        if ((EUID == 0)); then
            apt-get update -qq
            apt-get install -y -qq --no-install-recommends "${system_packages[@]}" >/dev/null
        else
            echo "The tests need: sudo apt-get install ${system_packages[*]}" >&2
            return 1
        fi
    fi
fi

# Few of the installed modules are ever imported, so each is compiled then, and kept.
unset PYTHONDONTWRITEBYTECODE

# install_packages ENVIRONMENT HOST: does nothing if no requirement has changed since the last call.
install_packages() {
    local environment=$1 host=$2 expected_checksum
    local pip=("$environment/bin/python" -m pip)
    local install=("${pip[@]}" install --quiet --no-compile)
    expected_checksum=$(cat requirements.txt pyproject.toml "$host/requirements.txt" | cksum)
    [[ $(cat "$environment/installed" 2>/dev/null) != "$expected_checksum" ]] || return 0
    # The host's own templates are large, and no test opens one.
    grep -v comfyui-workflow-templates "$host/requirements.txt" >"$environment/host.txt" &&
        # One after the other, as a user does, so that a test can see what the second changed.
        # uv unpacks the host's gigabytes in parallel, but would not see an underlying environment.
        if [[ $environment == "$testenv/venv" ]]; then
            "${install[@]}" uv &&
                "$environment/bin/uv" pip install --quiet --python "$environment" -r "$environment/host.txt"
        else
            "${install[@]}" -r "$environment/host.txt"
        fi &&
        "${pip[@]}" list --format=json >"$environment/host_versions.json" &&
        "${install[@]}" -r requirements.txt &&
        "${install[@]}" -e '.[dev]' &&
        echo "$expected_checksum" >"$environment/installed"
}

# create_layered_environment ENVIRONMENT PYTHON: it imports PYTHON's packages after its own.
# venv's --system-site-packages would skip those of a PYTHON that is itself in an environment.
create_layered_environment() {
    local environment=$1 base_python=$2 site_directory
    "$base_python" -m venv "$environment" &&
        site_directory=$("$environment/bin/python" -c 'import site; print(site.getsitepackages()[0])') &&
        "$base_python" -c 'import site
for path in site.getsitepackages(): print(f"import site; site.addsitedir({path!r})")' \
            >"$site_directory/underlying_environment.pth"
}

environment="$testenv/venv"
if [[ -z ${GSVTON_TEST_PYTHON:-} ]]; then
    [[ -d $environment ]] || python3 -m venv --upgrade-deps "$environment" >/dev/null || return 1
    "$environment/bin/python" scripts/fetch_test_host.py "$default_host" &&
        install_packages "$environment" "$default_host" || return 1
elif [[ $GSVTON_TEST_HOST == "$default_host" ]]; then
    "$GSVTON_TEST_PYTHON" scripts/fetch_test_host.py "$default_host" || return 1
fi
if [[ $GSVTON_TEST_HOST != "$default_host" || -n ${GSVTON_TEST_PYTHON:-} ]]; then
    base_python=${GSVTON_TEST_PYTHON:-$environment/bin/python}
    # One for each checkout and interpreter; an upgrade of the interpreter gives a new one.
    layer_key=$("$base_python" -c 'import sys; print(sys.prefix, sys.version)') || return 1
    environment="$testenv/layer-$(cksum <<<"$GSVTON_TEST_HOST $layer_key" | cut -d' ' -f1)"
    [[ -f $environment/installed ]] || create_layered_environment "$environment" "$base_python" || return 1
    install_packages "$environment" "$GSVTON_TEST_HOST" || return 1
fi
source "$environment/bin/activate"
python scripts/build_mediapipe_bundles.py "$GSVTON_MODELS"
