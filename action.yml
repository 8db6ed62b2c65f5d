name: minvram
description: Fails a job when a workload needs more GPU memory than its budget or its baseline allows

inputs:
  scenarios:
    description: Scenario files, one on each line
  command:
    description: The workload, in place of scenarios. It is split into words by its quotes, and no shell runs it
  budget:
    description: The most that a case may need, such as 3GiB
  baseline:
    description: A committed file of earlier figures
  options:
    description: More options of `minvram check`, split as `command` is
  working-directory:
    description: The folder to run in
    default: .
  wheel:
    description: The path or URL of minvram's wheel. With none, the action's own source is built, which takes minutes
  artifact:
    description: The name of the artifact with the results, or nothing for none. Each use in a workflow needs its own
    default: minvram

outputs:
  results:
    description: The folder with junit.xml and the results
    value: ${{ steps.check.outputs.results }}

runs:
  using: composite
  # Inputs travel in the environment. In a script's text, a shell would run them.
  steps:
    - id: install
      shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
      # A folder of its own leaves the job's Python as it was.
      run: |
        folder=$(mktemp -d "$RUNNER_TEMP/minvram.XXXXXX")
        python3 -m pip install --disable-pip-version-check --no-deps --target "$folder" -- "${WHEEL:-$GITHUB_ACTION_PATH}"
        echo "minvram=$folder/bin/minvram" >> "$GITHUB_OUTPUT"
    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MINVRAM_ACTION_BINARY: ${{ steps.install.outputs.minvram }}
        MINVRAM_ACTION_SCENARIOS: ${{ inputs.scenarios }}
        MINVRAM_ACTION_COMMAND: ${{ inputs.command }}
        MINVRAM_ACTION_BUDGET: ${{ inputs.budget }}
        MINVRAM_ACTION_BASELINE: ${{ inputs.baseline }}
        MINVRAM_ACTION_OPTIONS: ${{ inputs.options }}
      run: python3 "$GITHUB_ACTION_PATH/packaging/action.py"
    - if: ${{ !cancelled() && steps.check.outputs.results && inputs.artifact }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.check.outputs.results }}
