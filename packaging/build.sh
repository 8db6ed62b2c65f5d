#!/usr/bin/env bash
# Builds the wheel, and an archive of the binary alone, into target/wheels/. Both run on glibc 2.17.
# Needs Rust and Python 3.10 or later. With --debug it builds sooner, and the result is slow.
set -euo pipefail
cd "$(dirname "$0")/.."

case "$*" in
  "") profile=release ;;
  --debug) profile=dev ;;
  *) echo "usage: packaging/build.sh [--debug]" >&2 && exit 2 ;;
esac

# Zig links against an old glibc, whichever one this machine has.
tools=$PWD/target/wheel-tools
python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check maturin==1.17.1 ziglang==0.17.1
rm -f target/wheels/minvram-*
PATH=$tools/bin:$PATH maturin build --profile "$profile" --strip --zig --compatibility manylinux2014 --out target/wheels

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python3 -m zipfile --extract target/wheels/minvram-*.whl "$work/wheel"
install "$work"/wheel/minvram-*.data/scripts/minvram "$work/minvram"
version=$("$work/minvram" --version)
tar --create --gzip --owner=0 --group=0 --directory "$work" --file "target/wheels/${version/ /-}-$(uname -m)-linux.tar.gz" minvram
ls target/wheels/minvram-*
