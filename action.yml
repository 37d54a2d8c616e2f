name: kubectl fluxdiff
description: Show what Flux CD will do if this pull request is merged, in one comment that stays up to date.
branding:
  icon: git-pull-request
  color: blue

inputs:
  fail-on:
    description: >-
      The actions and risks that fail the job, with commas between them. An error always fails it,
      and so does a change that was not judged, unless this is `none`.
    default: none
  helm:
    description: Whether to render HelmReleases.
    default: "true"
  args:
    description: More flags for `kubectl fluxdiff diff`.
    default: ""
  working-directory:
    description: The folder that holds the checkout.
    default: .
  token:
    description: The token that writes the comment. If it is empty, there is no comment.
    default: ${{ github.token }}
  comment-author:
    description: The login under which the token comments, if it is an app's token.
    default: github-actions[bot]

runs:
  using: composite
  steps:
    # Each use gets a folder of its own, since setup-micromamba fails on a program that an earlier one has left.
    - id: folder
      name: Make a folder for the programs
      shell: bash
      run: |
        folder=$(mktemp -d "$RUNNER_TEMP/fluxdiff.XXXXXX")
        printf 'path=%s\nname=%s\n' "$folder" "${folder##*/}" >> "$GITHUB_OUTPUT"
    - id: programs
      name: Install Python, kustomize, helm and an API server
      uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      with:
        micromamba-version: 2.0.5-0
        micromamba-binary-path: ${{ steps.folder.outputs.path }}/bin/micromamba
        micromamba-root-path: ${{ steps.folder.outputs.path }}/root
        environment-file: ${{ github.action_path }}/scripts/ci/environment.yaml
        init-shell: none
        generate-run-shell: false
        post-cleanup: none
    - name: Install the plugin
      shell: bash
      env:
        ENVIRONMENT: ${{ steps.programs.outputs.environment-path }}
      run: sh "$GITHUB_ACTION_PATH/scripts/ci/install.sh" "$ENVIRONMENT"
    # Every value reaches the script through the environment, so that none can become shell code.
    - id: review
      name: Review
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ENVIRONMENT: ${{ steps.programs.outputs.environment-path }}
        FLUXDIFF_FAIL_ON: ${{ inputs.fail-on }}
        FLUXDIFF_HELM: ${{ inputs.helm }}
        FLUXDIFF_ARGS: ${{ inputs.args }}
        FLUXDIFF_HTML: ${{ steps.folder.outputs.path }}/fluxdiff.html
        FLUXDIFF_TOKEN: ${{ inputs.token }}
        FLUXDIFF_COMMENT_AUTHOR: ${{ inputs.comment-author }}
      run: '"$ENVIRONMENT/bin/python" -I "$GITHUB_ACTION_PATH/scripts/ci/review.py" github'
    - name: Attach the whole report
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
      with:
        name: ${{ steps.folder.outputs.name }}
        path: ${{ steps.folder.outputs.path }}/fluxdiff.html
        if-no-files-found: ignore
