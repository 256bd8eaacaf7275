# shellcheck shell=bash
# Sourced by each provisioning script. They run as root, from the checkout, and may run again.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source tools/needs.sh

# Installs a unit or a drop-in from vagrant/units with the addresses filled in. A change restarts the unit, if it runs.
install_unit() {
  local file=$1 text
  text=$(sed -e "s/@ADDRESS@/$ADDRESS/g" -e "s/@MASTER@/$MASTER/g" "vagrant/units/$file")
  cmp --silent - "/etc/systemd/system/$file" <<<"$text" && return
  install -Dm644 <(echo "$text") "/etc/systemd/system/$file"
  systemctl daemon-reload
  systemctl try-restart "${file%.d/*}"
}

# Waits until the command succeeds. If it never does, fails with the unit's log.
await_unit() {
  local unit=$1 deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    if [ "$SECONDS" -gt "$deadline" ]; then
      journalctl --no-pager --lines 30 --unit "$unit" >&2
      echo "$unit did not come up" >&2
      exit 1
    fi
    sleep 0.2
  done
}

# Succeeds if the page at the URL holds the text.
page_has() {
  [[ $(curl --silent --fail --noproxy '*' --max-time 5 "$1") == *"$2"* ]]
}
