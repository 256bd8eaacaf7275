# shellcheck shell=bash
# For scripts that have a network of their own, with this machine at NEAR and another at FAR.

NEAR=10.77.0.1 FAR=10.77.0.2
URL=http://$NEAR:8082
trap 'echo "failed in line $LINENO: $BASH_COMMAND" >&2' ERR

# await TEXT FILE
await() { until grep -qs -- "$1" "$2"; do sleep 0.01; done; }

# Makes the other machine. `far COMMAND` runs a command there, which knows nothing of the server's state folder.
add_far_machine() {
  unshare --net sh -c 'echo ready >far.ready; exec sleep infinity' &
  far_process=$!
  await ready far.ready
  ip link set lo up
  ip link add name near type veth peer name far netns $far_process
  ip address add $NEAR/24 dev near
  ip link set dev near up
  far sh -ec "ip link set lo up; ip address add $FAR/24 dev far; ip link set dev far up"
}
far() { env -u ANAGRAMMER_STATE nsenter --net --target "$far_process" "$@"; }

# serve OPTION...: starts the server, after killing any that runs.
serve() {
  if [ -n "${server:-}" ]; then kill -9 "$server"; wait "$server" || true; fi
  rm -f server.log
  anagrammer serve "$@" 2>server.log &
  server=$!
  await Listening server.log
  TOKEN=$(cat "$ANAGRAMMER_STATE/token")
}

# relay FROM TO [PREFIX...]: passes connections on, and writes all that they carry to the files `sent` and `received`.
relay() {
  "${@:3}" socat -d -d -r sent -R received "$1,fork,reuseaddr" "$2" 2>"relay-${1//[^0-9]/}.log" &
  await listening "relay-${1//[^0-9]/}.log"
}

# Fails if the relay has carried nothing, or any of these texts.
relay_has_not_seen() {
  test -s sent && test -s received || return
  for text; do if grep -lF -- "$text" sent received >&2; then return 1; fi; done
}

# fails TEXT COMMAND...: the command must fail, and say this.
fails() {
  if "${@:2}" >failure.log 2>&1; then return 1; fi
  grep -qF -- "$1" failure.log
}

# get URL [OPTION...]: curl with the server's token.
get() { far curl --silent --show-error --noproxy '*' --fail-with-body --oauth2-bearer "$TOKEN" "$@"; }

# as TOKEN URL ARGUMENT...: a command on the other machine.
as() { far env ANAGRAMMER_TOKEN="$1" ANAGRAMMER_URL="$2" anagrammer "${@:3}"; }

export URL
