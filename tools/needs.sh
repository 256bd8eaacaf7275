# shellcheck shell=bash
# Sourced by the scripts that set a machine up. Each function installs only what is missing.

# Prints the comment that opens the calling script, and exits: with 0 if the argument asked for that, otherwise with 2.
usage() {
  local text
  text=$(sed -n '1d; /^#/!q; s/^# \?//p' "$0")
  case ${1-} in
  -h | --help) echo "$text" && exit 0 ;;
  *) echo "$text" >&2 && exit 2 ;;
  esac
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# A machine that has just booted may be upgrading itself, so this waits for the lock.
apt_install() {
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=600 "$@" >/dev/null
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
  apt_install "${missing[@]}"
}

need_rust() {
  PATH="$PATH:$HOME/.cargo/bin"
  command -v cc >/dev/null || need_packages build-essential
  command -v cargo >/dev/null && return
  need_packages ca-certificates curl
  curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2
}

# Puts a real Mesos on PATH, from target/mesos unless given another folder. Call it from the repository's root.
# shellcheck disable=SC2120
need_mesos() {
  need_packages python3 python3-pip g++ binutils libcurl3-gnutls libsasl2-2 libsasl2-modules util-linux
  local programs
  programs=$(tools/mesos/install "${1:-target/mesos}")
  PATH="$programs:$PATH"
}

# Puts an S3 server on PATH. It is a program and not a dependency, so that it slows no build of ours.
need_s3() {
  PATH="$PATH:$PWD/target/s3/bin"
  command -v s3s-fs >/dev/null && return
  cargo install s3s-fs --version 0.14.1 --features binary --locked --root target/s3 --debug \
    --config profile.dev.debug=false --config profile.dev.package.md-5.opt-level=3 >&2
}

# Puts a Python first on PATH that has the package from python/, and what its tests and benchmarks use.
need_python() {
  local venv=$PWD/target/python
  if [ ! -e "$venv/ready" ]; then
    need_packages python3 python3-venv
    python3 -m venv "$venv"
    "$venv/bin/pip" install -q cloudpickle joblib numpy pytest pytest-timeout >&2
    echo "$PWD/python" >"$(echo "$venv"/lib/python3*/site-packages)/anagrammer.pth"
    touch "$venv/ready"
  fi
  PATH="$venv/bin:$PATH"
}

# Runs `cargo SUBCOMMAND ARGUMENT...` for the program, and prints where cargo has put it.
build_program() {
  cargo "$1" --locked --bin anagrammer --message-format json-render-diagnostics "${@:2}" |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}
