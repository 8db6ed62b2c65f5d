#!/usr/bin/env bash
# Installs this tree from a git URL, by cargo and by pip, and from its packaged archive, and runs each binary with no source around.
# Needs no GPU. With --debug it builds sooner.
set -euo pipefail
cd "$(dirname "$0")/.."
tree=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Apart from the tree's own builds, which cargo could take for these.
export CARGO_TARGET_DIR=$tree/target/install

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

# With the fake driver, a search also shows that the preloaded library is inside the binary.
tests/fake/build.sh "$work/fake"

# The default build must not ask nvcc for its version: cudarc fails on one that it does not know.
mkdir "$work/toolkit"
printf '#!/bin/sh\nprintf "\\n\\n\\nCuda compilation tools, release 99.9, V99.9.1\\n"\n' > "$work/toolkit/nvcc"
chmod +x "$work/toolkit/nvcc"
PATH=$work/toolkit:$PATH

try_out() (
  root=$work/$1
  [ "$(ls "$root/bin")" = minvram ] || fail "$1: expected one binary, and got: $(ls "$root/bin")"
  mkdir "$root/home" "$root/card"
  cd "$root/home"
  export PATH=$root/bin:$work/fake:$PATH
  minvram demo --out demo
  [ -s demo/report.html ] || fail "$1: demo wrote no report"
  LD_LIBRARY_PATH=$work/fake FAKE_GPU_FOLDER=$root/card minvram find --json -- workload context alloc:100 > found.json
  grep -q '"minimum_mib": 626,' found.json || fail "$1: find gave another minimum than 526 + 100 MiB"
  echo "ok: installed from $1"
)

# A repository of its own, so that changes that are not committed yet are checked too.
git init --quiet --bare "$work/minvram.git"
in_repository=(git "--git-dir=$work/minvram.git" "--work-tree=$tree" -c user.name=test -c user.email=test@localhost)
"${in_repository[@]}" add --all
"${in_repository[@]}" commit --quiet --no-gpg-sign --no-verify --message "The tree under test"
cargo install --locked --root "$work/git" --git "file://$work/minvram.git" "$@"
python3 -m venv "$work/python"
MATURIN_PEP517_ARGS=${1:+--profile dev} "$work/python/bin/pip" install --quiet --disable-pip-version-check \
  --target "$work/pip" "git+file://$work/minvram.git"
rm -rf "$work/minvram.git"
try_out git
try_out pip
[ -f "$work/pip/minvram/plugin.py" ] || fail "pip: the plugin is missing"

rm -rf "$CARGO_TARGET_DIR/package"
cargo package --locked --no-verify --allow-dirty
mkdir "$work/unpacked"
# New times, or cargo would reuse an earlier run's build.
tar --extract --touch --strip-components=1 --file "$CARGO_TARGET_DIR"/package/minvram-*.crate --directory "$work/unpacked"
(cd "$work/unpacked" && cargo install --locked --root "$work/archive" --path . "$@")
rm -rf "$work/unpacked"
try_out archive
