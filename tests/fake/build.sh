#!/usr/bin/env bash
# Builds the fake driver, the fake NVML and the scriptable CUDA program into the folder $1.
set -euo pipefail
mkdir -p "$1"
build() {
  rustc --edition=2024 --crate-name=fake --crate-type "$3" "-Clink-arg=-Wl,-Bsymbolic,-soname,$4" \
    "$(dirname "$0")/$2" -o "$1/$4"
}
build "$1" cuda/lib.rs cdylib libcuda.so.1
build "$1" nvml.rs cdylib libnvidia-ml.so.1
build "$1" workload.rs bin workload
