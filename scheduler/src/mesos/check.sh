# shellcheck shell=sh
# Takes pairs of a file and its SHA-256 hash, then "--" and a command, which runs only if every file has its hash.
cd "${MESOS_SANDBOX:-.}" || exit
while [ "$1" != -- ]; do
  # Where there is openssl, it is several times as fast.
  sum=$(openssl dgst -sha256 -r "$1" 2>/dev/null || sha256sum "$1") || exit 69
  [ "${sum%% *}" = "$2" ] || { echo "the file $1 does not have the hash $2" >&2; exit 65; }
  shift 2
done
shift
exec "$@"
