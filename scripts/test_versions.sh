#!/usr/bin/env bash
# Run the tests on the oldest and the newest supported JAX and NumPyro, each against a wheel
# installed outside the checkout. Arguments go to pytest.
#
#     OLD_PYTHON=python3.11 NEW_PYTHON=python3.13 scripts/test_versions.sh
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
pytest_arguments=("$@")

run_tests() {
    local python=$1 folder
    shift
    folder=$(mktemp -d "$scratch/XXXX")
    "$python" -m venv "$folder/venv"
    "$folder/venv/bin/pip" install -q "${project}[test]" "$@"
    cp -r "$project"/{tests,experiments,docs,README.md,pyproject.toml} "$folder"
    cd "$folder"
    venv/bin/pip list 2>/dev/null | grep -E '^(jax|numpyro) '
    venv/bin/pytest -n 2 ${pytest_arguments[@]+"${pytest_arguments[@]}"}
}

run_tests "${OLD_PYTHON:-python3.11}" "jax==0.10.0" "jaxlib==0.10.0" "numpyro==0.21.0"
run_tests "${NEW_PYTHON:-python3.13}" --upgrade jax numpyro
