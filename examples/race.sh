#!/usr/bin/env bash
# Looks for a number whose SHA-256 starts with 00. Arguments go to `anagrammer run`.
set -euo pipefail

# shellcheck disable=SC2016 # The job's shell expands it.
anagrammer run --race --array 1-1000000 "$@" -- \
  sh -c 'echo "$ANAGRAMMER_ITEM" | sha256sum | grep -q ^00 && echo "$ANAGRAMMER_ITEM"'
