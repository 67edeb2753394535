name: consort
description: Run a prompt and deliver a branch, or review a pull request, with the consort coding agent

inputs:
  task:
    description: "`prompt` makes a change and pushes it as a branch. `review` reviews, and changes nothing."
    default: prompt
  prompt:
    description: The request. For a review, what to heed.
  quote-event:
    description: Whether the model is shown the issue, pull request or comment that started the workflow, as quoted text.
    default: "true"
  branch:
    description: The new branch. By default, consort/RUN_ID-ATTEMPT.
  base:
    description: What a review compares with. By default, the pull request's base.
  args:
    description: More flags for consort, quoted as in a shell. Nothing in them is expanded.
  token:
    description: Pushes the branch. consort and its commands do not get it.
    default: ${{ github.token }}
  version:
    description: The release to install. By default, the one that this action's ref names. With any other ref, consort is built.
  binary:
    description: The path of a consort binary to use instead.

outputs:
  status:
    description: "`completed`, `incomplete`, `limit`, `failed` or `interrupted`"
    value: ${{ steps.run.outputs.status }}
  branch:
    description: The branch that was pushed, or nothing if there was no commit to push
    value: ${{ steps.run.outputs.branch }}
  report-file:
    description: A Markdown file with the answer in a code block, fit to be posted as a comment
    value: ${{ steps.run.outputs.report-file }}
  result-file:
    description: A file with consort's result as JSON
    value: ${{ steps.run.outputs.result-file }}

# Inputs reach the scripts as variables. An expression inside `run` would make code of them.
runs:
  using: composite
  steps:
    - id: install
      if: inputs.binary == ''
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/action/install"
      env:
        CONSORT_ACTION_VERSION: ${{ inputs.version }}
        CONSORT_ACTION_REF: ${{ github.action_ref }}
        CONSORT_ACTION_REPOSITORY: ${{ github.action_repository || github.repository }}
    - id: run
      shell: bash
      run: exec python3 -I "$GITHUB_ACTION_PATH/action/run.py"
      env:
        CONSORT_ACTION_BINARY: ${{ inputs.binary || steps.install.outputs.binary }}
        CONSORT_ACTION_TASK: ${{ inputs.task }}
        CONSORT_ACTION_PROMPT: ${{ inputs.prompt }}
        CONSORT_ACTION_QUOTE_EVENT: ${{ inputs.quote-event }}
        CONSORT_ACTION_BRANCH: ${{ inputs.branch }}
        CONSORT_ACTION_BASE: ${{ inputs.base }}
        CONSORT_ACTION_ARGS: ${{ inputs.args }}
        CONSORT_ACTION_TOKEN: ${{ inputs.token }}
