# Counts the words of each text in raw/, and gathers the counts: anagrammer run --file flow.yml
- name: clean
  each: raw/*.txt
  in: ["{}"]
  out: ["clean/{/}"]
  command: [sh, -c, "tr a-z A-Z < {} > clean/{/}"]
- name: count
  each: clean/*.txt
  in: ["{}"]
  out: ["count/{/.}.n"]
  command: [sh, -c, "wc -w < {} > count/{/.}.n"]
- name: total
  in: ["count/*.n"]
  out: [total.txt]
  command: [sh, -c, "cat {in} > total.txt"]
