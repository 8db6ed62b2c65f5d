#!/usr/bin/env bash
# The test command. It needs Rust, a C compiler and Python, and installs the rest itself. .ci/run has the slower checks.
set -euo pipefail
cd "$(dirname "$0")/.."

# What is missing is named now, and not after the long builds.
for program in cargo cc python3; do
  command -v "$program" > /dev/null || { echo "tests/run.sh needs $program, which is not on PATH" >&2 && exit 2; }
done
python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2> /dev/null ||
  { echo "tests/run.sh needs Python 3.10 or later with venv (on Debian, python3-venv)" >&2 && exit 2; }

cargo test
tests/wheel.sh
