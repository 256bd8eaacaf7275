#!/usr/bin/env bash
# Counts the words in files, into counts/. Arguments go to `anagrammer mapreduce`: word_count.sh README.md docs
# shellcheck disable=SC2016 # The dollars are awk's.
set -euo pipefail

map='awk "{ for (i = 1; i <= NF; i++) print \$i \"\\t1\" }"'
# Adding "" makes awk compare keys as text, or 1 and 1.0 would be one word.
sum='awk -F "\t" "NR > 1 && \$1 \"\" != key { print key \"\\t\" n; n = 0 } { key = \$1 \"\"; n += \$2 }
  END { if (NR) print key \"\\t\" n }"'
anagrammer mapreduce --map "$map" --combine "$sum" --reduce "$sum" --reducers 2 --output counts "$@"
