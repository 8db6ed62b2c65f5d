#!/usr/bin/env bash
# Runs tests/transformers and tests/estimate on the real PyTorch and transformers, on the CPU. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
home=$PWD/target/transformers

# conda-forge's PyTorch for the CPU is a tenth the size of the one that pip brings.
compgen -G "$home/conda-meta/torchvision-*" > /dev/null ||
  micromamba create --quiet --yes --prefix "$home" --channel conda-forge python=3.12 pip pytorch-cpu=2.13 torchvision
install=("$home/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore)
"${install[@]}" transformers==5.17.0 accelerate==1.15.0 pytest==9.2.0 pytest-xdist==3.9.0
[[ -d $home/older ]] || "${install[@]}" --no-deps --target "$home/older" transformers==4.56.2 huggingface-hub==0.36.0 tokenizers==0.22.1
"${install[@]}" requests peft==0.22.0 lightning==2.6.6 sentence-transformers==6.0.1 diffusers==0.44.0 timm==1.0.32
cargo build --quiet

export PATH=$home/bin:$PWD/target/debug:$PATH OMP_NUM_THREADS=1 PYTHONPYCACHEPREFIX=$home/bytecode
# An estimate cannot write bytecode, so what those tests import is compiled first.
PYTHONDONTWRITEBYTECODE='' python -c 'import torch._dynamo, lightning, peft, timm, sentence_transformers; from diffusers import StableDiffusionPipeline'
pytest -p no:cacheprovider --numprocesses 2 "${@:-tests/transformers}"
(($#)) && exit
pytest -p no:cacheprovider --numprocesses 2 tests/estimate
# The oldest release that minvram takes loads weights in another way.
PYTHONPATH=$home/older pytest -p no:cacheprovider tests/transformers/test_architectures.py
