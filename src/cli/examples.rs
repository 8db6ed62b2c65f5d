//! What each command's `--help` ends with.

pub const MINVRAM: &str = "\
Examples:
  minvram demo
  minvram find -- python3 infer.py
  minvram check --budget 3GiB -- python3 infer.py

Exit codes: 0 measured, fits; 1 does not fit; 2 bad arguments; 125 could not measure; 128+N signal N";
pub const DEMO: &str = "\
Examples:
  minvram demo
  minvram demo --out results/demo";
pub const FIND: &str = "\
Examples:
  minvram find -- python3 infer.py --batch 8
  minvram find --param batch=1,8,32 -- python3 infer.py --batch {batch}
  minvram find --model llama-3.1-8b --param sequence_length=4096
  minvram find scenario.toml --shard 1/4";
pub const CHECK: &str = "\
Examples:
  minvram check --budget 3GiB -- python3 infer.py
  minvram check scenario.toml --baseline baseline.toml --update
  minvram check scenario.toml --baseline baseline.toml --junit minvram.xml
  git bisect run minvram check --budget 3GiB -- python3 infer.py";
pub const RUN: &str = "\
Examples:
  minvram run --cap 4GiB -- python3 infer.py
  minvram run --like l4 --copies 3 -- python3 infer.py";
pub const REPORT: &str = "\
Examples:
  minvram report results/nightly/shard-*
  minvram report results/first --html report.html --gpus l4,h100 --replicas 8";
pub const PLAN: &str = "\
Examples:
  minvram plan results/first
  minvram plan results/first --gpus l4,h100,h100-mig --replicas 40 --price l4=0.80 --price h100=4.50
  minvram plan results/first --emit hami";
pub const COMPARE: &str = "\
Examples:
  minvram compare results/h100 results/l4
  minvram compare --json results/before results/after";
pub const MODELS: &str = "\
Examples:
  minvram models
  minvram find --model resnet50 --device cpu";
pub const DOCTOR: &str = "\
Examples:
  minvram doctor
  minvram doctor --gpu 1";
pub const COMPLETIONS: &str = "\
Examples:
  minvram completions bash > ~/.local/share/bash-completion/completions/minvram
  minvram completions zsh > ~/.zfunc/_minvram
  minvram completions fish > ~/.config/fish/completions/minvram.fish

Make the folder first. For zsh, it must be in fpath before compinit runs.";
