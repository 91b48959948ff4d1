name: kernelscan
description: Check that CUDA and ROCm wheels work on the GPUs that you support, with no GPU and no toolkit.
inputs:
  wheels:
    description: Wheels, folders or globs, one per line.
    default: dist/*.whl
  gpu:
    description: GPUs, separated by commas.
  driver:
    description: The oldest supported driver.
  require:
    description: Targets that every module must hold, as given to PyTorch, CMake, nvcc or hipcc.
  fail-on:
    description: recompile, jit, partial, fails or never.
  max-stall:
    description: The longest allowed stall, in seconds.
  max-size:
    description: The largest allowed wheel, such as 100MB.
  baseline:
    description: A wheel, saved JSON report, URL or requirement to compare with.
  config:
    description: A file with a [tool.kernelscan] table. The default is the nearest pyproject.toml.
  sarif:
    description: Also write a SARIF report to this file.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false
    # Inputs arrive as variables, so that the shell never reads them as code.
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        WHEELS: ${{ inputs.wheels }}
        GPU: ${{ inputs.gpu }}
        DRIVER: ${{ inputs.driver }}
        REQUIRE: ${{ inputs.require }}
        FAIL_ON: ${{ inputs.fail-on }}
        MAX_STALL: ${{ inputs.max-stall }}
        MAX_SIZE: ${{ inputs.max-size }}
        BASELINE: ${{ inputs.baseline }}
        CONFIG: ${{ inputs.config }}
        SARIF: ${{ inputs.sarif }}
      run: |
        venv="$RUNNER_TEMP/kernelscan"
        "$PYTHON" -m venv "$venv"
        if [ -d "$venv/Scripts" ]; then bin="$venv/Scripts"; else bin="$venv/bin"; fi
        "$bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
        wheels=()
        while IFS= read -r line; do
          if [ -n "$line" ]; then wheels+=("$line"); fi
        done <<< "$WHEELS"
        "$bin/kernelscan" scan --also github=- --also "markdown=$GITHUB_STEP_SUMMARY" \
          ${GPU:+"--gpu=$GPU"} ${DRIVER:+"--driver=$DRIVER"} ${REQUIRE:+"--require=$REQUIRE"} \
          ${FAIL_ON:+"--fail-on=$FAIL_ON"} ${MAX_STALL:+"--max-stall=$MAX_STALL"} \
          ${BASELINE:+"--baseline=$BASELINE"} ${CONFIG:+"--config=$CONFIG"} \
          ${MAX_SIZE:+"--max-size=$MAX_SIZE"} ${SARIF:+"--also=sarif=$SARIF"} -- "${wheels[@]}"
