# Copy to .github/workflows/. It needs a self-hosted Linux runner with a GPU, and your Python environment.
name: GPU memory

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    # A pull request from a fork must not run its code on your machine.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, x64]  # Add the label of your GPU runners.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # Put in the owner of your copy of minvram's repository, and a commit of it.
      - uses: OWNER/minvram@COMMIT
        with:
          # A variable with the path or URL of the wheel. If it is not set, each job builds minvram.
          wheel: ${{ vars.MINVRAM_WHEEL }}
          scenarios: minvram.toml
          baseline: minvram.baseline.toml
