#!/usr/bin/env bash
# Builds a wheel, installs it in a fresh environment with no Rust, and runs tests/python there. Arguments go to pytest.
# With --portable first, it is the wheel of packaging/build.sh, which takes a build of its own, and only test_wheel.py runs.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/python"
install=("$work/python/bin/pip" install --quiet --disable-pip-version-check)
"${install[@]}" --requirement tests/python/requirements.txt

if [[ ${1:-} == --portable ]]; then
  shift
  packaging/build.sh --debug
  wheels=$PWD/target/wheels usual=(-o testpaths=tests/python/test_wheel.py)
else
  # This one is only for this machine, and so uses what cargo has already built.
  wheels=$work/wheels usual=(-o testpaths=tests/python -m "not portable")
  "$work/python/bin/maturin" build --quiet --profile dev --compatibility linux --auditwheel skip --out "$wheels"
fi
"${install[@]}" --no-index "$wheels"/minvram-*.whl

tests/fake/build.sh "$work/fake"
plugin() { cc -DPLUGIN -shared -fPIC -o "$work/fake/$2" "tests/programs/$1" "$work/fake/libcuda.so.1"; }
mkdir "$work/fake/lib"
plugin tensors.c lib/plugin.so
plugin owners.c libcublas.so.13

# Links to the system's commands, since Rust may lie in the same folder.
mkdir "$work/bin"
for name in bash sh env cat mktemp tar gzip readelf; do ln -s "$(command -v "$name")" "$work/bin"; done
PATH=$work/python/bin:$work/bin MINVRAM_FAKES=$work/fake MINVRAM_WHEELS=$wheels \
  pytest -p no:cacheprovider --numprocesses 2 "${usual[@]}" "$@"
