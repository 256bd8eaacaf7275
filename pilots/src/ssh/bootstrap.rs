//! Gets this program running on a host that has nothing but a shell.

use std::fs::File;
use std::sync::OnceLock;

use anyhow::{Context, bail};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};

/// This leads to the running program even after an upgrade has replaced its file.
const PROGRAM: &str = "/proc/self/exe";
/// The two lines that the host prints for us. A login script may print any others.
const SEND_LINE: &str = "anagrammer: send the program";
pub const READY_LINE: &str = "anagrammer: ready";

/// The program's hash and its size.
fn identity() -> std::io::Result<&'static (String, u64)> {
    static IDENTITY: OnceLock<(String, u64)> = OnceLock::new();
    if let Some(known) = IDENTITY.get() {
        return Ok(known);
    }
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(File::open(PROGRAM)?)?;
    Ok(IDENTITY.get_or_init(|| (hasher.finalize().to_hex()[..32].into(), hasher.count())))
}

/// It is one compound command, so the shell has read all of it before anything else comes on its stdin.
fn script(socket_name: &str) -> std::io::Result<String> {
    let (hash, size) = identity()?;
    let uname = rustix::system::uname();
    let platform = format!("Linux {}", uname.machine().to_string_lossy());
    let command = crate::COMMAND;
    Ok(format!(
        r#"{{
  if [ "$(uname -sm)" != "{platform}" ]; then
    echo "it is $(uname -sm), and this program is for {platform}" >&2
    exit 1
  fi
  folder=${{XDG_CACHE_HOME:-$HOME/.cache}}/anagrammer/programs
  program=$folder/{hash}
  if [ ! -f "$program" ]; then
    mkdir -p "$folder" && draft=$(mktemp "$folder/draft.XXXXXX") || exit 1
    echo "{SEND_LINE}"
    head -c {size} >"$draft" && [ $(wc -c <"$draft") -eq {size} ] && chmod 700 "$draft" && mv "$draft" "$program" ||
      {{ rm -f "$draft"; echo "cannot store the program in $folder" >&2; exit 1; }}
    find "$folder" -type f -mtime +30 -exec rm -f {{}} +
  fi
  touch -c "$program" 2>/dev/null
  exec "$program" {command} ssh {socket_name}
}}
"#
    ))
}

/// Talks to a remote `sh` until the program runs in its place. Sends that first, unless the host has it.
pub async fn start_program(
    from_host: &mut (impl AsyncBufRead + Unpin),
    to_host: &mut (impl AsyncWrite + Unpin),
    socket_name: &str,
) -> anyhow::Result<()> {
    to_host.write_all(script(socket_name).context("cannot read this program's own file")?.as_bytes()).await?;
    let mut lines = from_host.split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        if line.ends_with(READY_LINE.as_bytes()) {
            return Ok(());
        }
        if line.ends_with(SEND_LINE.as_bytes()) {
            let mut program = tokio::io::BufReader::with_capacity(1 << 20, tokio::fs::File::open(PROGRAM).await?);
            tokio::io::copy_buf(&mut program, to_host).await?;
        }
    }
    bail!("the connection was closed")
}
