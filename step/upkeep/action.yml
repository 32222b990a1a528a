name: A step of Alibi's upkeep workflow
description: Not for use elsewhere. It changes with the workflow, which always runs it at its own version.

inputs:
  name:
    description: Which step, from `ci_alibi.cli.steps.upkeep`.
    required: true
  settings:
    description: The workflow's inputs, as JSON.
    required: true
  leg:
    description: The job's entry in the matrix, as JSON.
  github-token:
    description: The token for GitHub's API and for the history branch.
  working-directory:
    description: The folder in which it runs.
    default: .

outputs:
  legs:
    description: The matrix, as JSON.
    value: ${{ steps.step.outputs.legs }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      continue-on-error: true
      with:
        python-version: 3.11 - 3.14
        update-environment: false

    - id: install
      name: Install Alibi
      shell: bash
      env:
        ALIBI_ACTION_PYTHON: ${{ steps.python.outputs.python-path }}
      run: source "$GITHUB_ACTION_PATH/../../scripts/action_install.sh"

    - id: step
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ALIBI_GITHUB_TOKEN: ${{ inputs.github-token }}
        ALIBI_STEP_PYTHON: ${{ steps.install.outputs.python }}
        ALIBI_STEP_BASH: ${{ steps.install.outputs.bash }}
        ALIBI_STEP_NAME: ${{ inputs.name }}
        ALIBI_STEP_SETTINGS: ${{ inputs.settings }}
        ALIBI_STEP_LEG: ${{ inputs.leg }}
        MSYS2_ENV_CONV_EXCL: ALIBI_STEP_
      run: exec "$ALIBI_STEP_PYTHON" -I -m ci_alibi.cli.steps.upkeep "$ALIBI_STEP_NAME"
