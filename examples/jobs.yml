# anagrammer submit --wait --file examples/jobs.yml && anagrammer show total
#
# The two jobs share a folder. On a server that makes jobs fresh, add `here: true` to both.

- name: squares
  array: 1-5
  script: echo $((ANAGRAMMER_ITEM * ANAGRAMMER_ITEM)) > "square-$ANAGRAMMER_ITEM.txt"
  retries: 1
  timeout: 30s

- name: total
  after: [squares]
  script: |
    awk '{ sum += $1 } END { print sum }' square-*.txt > "$ANAGRAMMER_RESULT"
    rm square-*.txt
