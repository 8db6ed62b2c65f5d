# Copy into .gitlab-ci.yml. minvram runs inside the job's container, so the runner's config.toml needs:
#
#   [runners.docker]
#     gpus = "all"
#     volumes = ["/usr/local/bin/minvram:/usr/local/bin/minvram:ro"]
#
# The image's glibc must be at least as new as the one that minvram was built on.
gpu-memory:
  image: pytorch/pytorch:latest  # Pin the image that you deploy: the figures are its libraries'.
  tags: [gpu]
  timeout: 90m
  variables:
    NVIDIA_DRIVER_CAPABILITIES: compute,utility
  script:
    - minvram check minvram.toml --baseline minvram.baseline.toml --junit minvram.xml --out minvram-results
  artifacts:
    when: always
    paths: [minvram-results]
    reports:
      junit: minvram.xml
