# Copy to .github/workflows/. It needs a self-hosted Linux runner with a GPU, your Python environment and minvram.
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
      # The job's summary and the annotations need no flag.
      - name: Check GPU memory
        run: minvram check minvram.toml --baseline minvram.baseline.toml --out "$RUNNER_TEMP/minvram"
      - name: Keep the trials' logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: minvram
          path: ${{ runner.temp }}/minvram
