# shellcheck shell=bash
# The demo machine's greeting. It shows the token, so it is no message of the day, which every user can read.

anagrammer_banner() {
  cat <<TEXT

  Anagrammer   http://@ADDRESS@:8082/#token=$(cat /var/lib/anagrammer/token)
  Mesos        http://@ADDRESS@:5050

  cd hostfiles
  anagrammer word 127.0.1.1:5050 42 --find step    # "word" has no exact anagram, so add or drop a letter
  less result.dot
  anagrammer submit --array 1-100 -- sleep 1       # then watch it in the browser, or with: anagrammer jobs

TEXT
}

case $- in
*i*) if [ -r /var/lib/anagrammer/token ]; then anagrammer_banner; fi ;;
esac
