# Runs Retrial's jobs on the project's own Actions runners. Copy this file to
# .github/workflows/retrial.yml on the default branch, and put
# `dispatch: actions` in .github/retrial.yml.
name: Retrial
# Retrial recognises the run by this title where GitHub does not return its id.
run-name: Retrial ${{ inputs.dispatch }}

on:
  workflow_dispatch:
    inputs:
      dispatch:
        description: The job to take
        required: true
      server:
        description: The address of the Retrial server
        required: true
      labels:
        description: The runner's labels, as a JSON list
        required: true
      container:
        description: The image to run in, if any
        required: false

# The runner fetches the code itself, with a read-only token from the server.
permissions:
  id-token: write

jobs:
  retrial:
    runs-on: ${{ fromJSON(inputs.labels) }}
    timeout-minutes: 360
    container:
      image: ${{ inputs.container }}
      options: ${{ vars.RETRIAL_CONTAINER_OPTIONS || '--gpus all' }}
    steps:
      # Set the two variables to an archive from `make dist`, unless retrial is on the runner's PATH.
      - name: Install retrial
        if: vars.RETRIAL_ARCHIVE_URL != ''
        shell: bash
        env:
          URL: ${{ vars.RETRIAL_ARCHIVE_URL }}
          SHA256: ${{ vars.RETRIAL_ARCHIVE_SHA256 }}
        run: |
          folder=$(mktemp -d "$RUNNER_TEMP/retrial.XXXXXX")
          curl --fail --silent --show-error --location --output "$folder/archive.tar.gz" "$URL"
          echo "$SHA256  $folder/archive.tar.gz" | sha256sum --check --quiet
          tar -xzf "$folder/archive.tar.gz" -C "$folder"
          dirname "$(find "$folder" -type f -name retrial -print -quit)" >> "$GITHUB_PATH"

      - name: Run the trials
        shell: bash
        env:
          RETRIAL_SERVER: ${{ inputs.server }}
          RETRIAL_DISPATCH: ${{ inputs.dispatch }}
          RETRIAL_LABELS: ${{ join(fromJSON(inputs.labels), ',') }}
          # Set this variable to true if each runner is destroyed after one job.
          RETRIAL_SINGLE_USE: ${{ vars.RETRIAL_SINGLE_USE || 'false' }}
        run: exec retrial runner --once
