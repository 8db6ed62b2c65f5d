# Copy into .gitlab-ci.yml, and set the CI variable MINVRAM_WHEEL to the path or URL of minvram's wheel.
# minvram runs inside the job's container, so the runner's config.toml needs:
#
#   [runners.docker]
#     gpus = "all"
gpu-memory:
  image: pytorch/pytorch:latest  # Pin the image that you deploy: the figures are its libraries'.
  tags: [gpu]
  timeout: 90m
  variables:
    NVIDIA_DRIVER_CAPABILITIES: compute,utility
  before_script:
    - python3 -m pip install --target .minvram "${MINVRAM_WHEEL:?set it to the path or URL of the wheel}"
    - export PATH="$PWD/.minvram/bin:$PATH"
  script:
    - minvram check minvram.toml --baseline minvram.baseline.toml --junit minvram.xml --out minvram-results
  artifacts:
    when: always
    paths: [minvram-results]
    reports:
      junit: minvram.xml
