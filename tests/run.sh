#!/usr/bin/env bash
# Runs every test: those in Rust, those of the wheel, and those of the model runner. It installs what they need under target/.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo test
tests/wheel.sh
tests/transformers.sh
