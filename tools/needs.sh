# shellcheck shell=bash
# Sourced by the scripts that set a machine up. Each function installs only what is missing.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

need_packages() {
  local package missing=()
  if ! command -v apt-get >/dev/null; then
    echo "Not a Debian or Ubuntu system: make sure that you have the equivalents of: $*" >&2
    return
  fi
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] && return
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust() {
  PATH="$PATH:$HOME/.cargo/bin"
  command -v cc >/dev/null || need_packages build-essential
  command -v cargo >/dev/null && return
  need_packages ca-certificates curl
  curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2
}

# Puts a real Mesos on PATH. Call it from the repository's root.
need_mesos() {
  need_packages python3 python3-pip g++ binutils libcurl3-gnutls libsasl2-2 libsasl2-modules util-linux
  local programs
  programs=$(tools/mesos/install target/mesos)
  PATH="$programs:$PATH"
}
