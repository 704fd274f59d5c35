name: Skillvisor scan
description: Analyses every skill below the paths, writes SARIF, and fails on a critical finding.
inputs:
  paths:
    description: The folders to scan, one on each line.
    default: .
  strict:
    description: Set to true to fail on a high finding too.
    default: "false"
  sarif:
    description: Where to write the SARIF report.
    default: skillvisor.sarif
outputs:
  sarif:
    description: The path of the SARIF report.
    value: ${{ inputs.sarif }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Scan
      shell: bash
      # Inputs arrive as variables, so that they are never read as shell code. -I keeps the checkout off the import path.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PATHS: ${{ inputs.paths }}
        STRICT: ${{ inputs.strict }}
        SARIF: ${{ inputs.sarif }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/skillvisor"
        "$RUNNER_TEMP/skillvisor/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
        arguments=(--sarif "$SARIF")
        if [ "$STRICT" = true ]; then arguments+=(--strict); fi
        arguments+=(--)
        while IFS= read -r path; do
          if [ -n "$path" ]; then arguments+=("$path"); fi
        done <<< "$PATHS"
        "$RUNNER_TEMP/skillvisor/bin/skillvisor" scan "${arguments[@]}"
