#!/usr/bin/env bash
# Runs tests/estimate on one build of PyTorch for the CPU: tests/estimate.sh VERSION PYTHON [ARGUMENTS FOR PYTEST].
# tests/transformers.sh runs them too, with the packages that some of them need.
set -euo pipefail
cd "$(dirname "$0")/.."
home=$PWD/target/pytorch-$1

[[ -x $home/bin/python ]] ||
  micromamba create --quiet --yes --prefix "$home" --channel conda-forge "python=$2" pip numpy "pytorch-cpu=$1"
"$home/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore pytest==9.2.0 pytest-xdist==3.9.0
cargo build --quiet

export PATH=$home/bin:$PWD/target/debug:$PATH PYTHONPYCACHEPREFIX=$home/bytecode
# An estimate cannot write bytecode, so what each one imports is compiled first.
PYTHONDONTWRITEBYTECODE='' python -c 'import torch._dynamo'
pytest -p no:cacheprovider --numprocesses 2 tests/estimate "${@:3}"
