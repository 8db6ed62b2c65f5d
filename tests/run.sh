#!/usr/bin/env bash
# Runs every test: those in Rust, and then those of the wheel. It installs what they need under target/.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo test
tests/wheel.sh
