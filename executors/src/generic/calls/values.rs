//! Puts values into an interpreter's frames, and takes them out. A large one is a file, which the interpreter only reads.

use std::collections::hash_map::Entry;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anagrammer_proto::call::{MAX_INLINE_BYTES, Value};
use anagrammer_proto::frame::{self, Frame, FrameWriter};
use anagrammer_transfer::files::hash_of;
use anagrammer_transfer::values;
use anyhow::{Context, bail};
use rustc_hash::FxHashMap;

use crate::generic::context::MemberContext;

/// An interpreter's small contents are forgotten when they come to this many.
const SMALL_CONTENTS_KEPT: usize = 64;
/// Once a frame has this much, as with the results of very many calls, its further values go as files.
const FULL_FRAME_BYTES: usize = 16 << 20;

/// The contents that are at hand for one interpreter, by hash.
#[derive(Default)]
pub struct HeldValues {
    /// Above all functions, which every call names again.
    small: FxHashMap<String, Vec<u8>>,
    /// Those of the last call. Each is a link to the host's cache, and was checked when that was made.
    files: FxHashMap<String, OwnFile>,
}

/// A file in the interpreter's workspace, which goes when this is dropped.
struct OwnFile(PathBuf);

impl Drop for OwnFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

impl HeldValues {
    /// Adds the values to the frame. `folder` is the interpreter's workspace.
    pub fn write(
        &mut self,
        member: MemberContext,
        values: &[Value],
        frame: &mut FrameWriter,
        folder: &Path,
    ) -> anyhow::Result<()> {
        let is_wanted =
            |blob: &String| values.iter().any(|value| matches!(value, Value::Blob(wanted) if wanted == blob));
        self.files.retain(|blob, _| is_wanted(blob));
        for value in values {
            match value {
                Value::Bytes(bytes) if frame.body_bytes() < FULL_FRAME_BYTES => _ = frame.part(frame::BYTES, bytes),
                Value::Bytes(bytes) => {
                    let blob = blake3::hash(bytes).to_string();
                    let file = folder.join(&blob);
                    if let Entry::Vacant(new) = self.files.entry(blob) {
                        fs::write(&file, bytes).context("cannot write an input")?;
                        new.insert(OwnFile(file.clone()));
                    }
                    frame.part(frame::FILE, file.as_os_str().as_bytes());
                }
                Value::Blob(blob) => {
                    self.write_content(member, blob, frame, folder).context("cannot fetch an input")?
                }
            }
        }
        Ok(frame.finish()?)
    }

    fn write_content(
        &mut self,
        member: MemberContext,
        blob: &str,
        frame: &mut FrameWriter,
        folder: &Path,
    ) -> anyhow::Result<()> {
        let is_full = frame.body_bytes() >= FULL_FRAME_BYTES;
        if let Some(bytes) = self.small.get(blob).filter(|_| !is_full) {
            frame.part(frame::BYTES, bytes);
            return Ok(());
        }
        let file = self.provide(member, blob, folder)?;
        if is_full || file.metadata()?.len() > MAX_INLINE_BYTES as u64 {
            frame.part(frame::FILE, file.as_os_str().as_bytes());
            return Ok(());
        }
        let bytes = fs::read(file)?;
        frame.part(frame::BYTES, &bytes);
        if self.small.len() >= SMALL_CONTENTS_KEPT {
            self.small.clear();
        }
        self.small.insert(blob.into(), bytes);
        Ok(())
    }

    /// A file with the content: the server's own, or one from the host's cache, which fetches it once.
    fn provide(&mut self, member: MemberContext, blob: &str, folder: &Path) -> anyhow::Result<PathBuf> {
        let MemberContext { server, cache, stop, .. } = member;
        if let Some(file) = values::in_state(server.state_folder(), blob) {
            return Ok(file);
        }
        let file = folder.join(blob);
        if !self.files.contains_key(blob) {
            let own = OwnFile(file.clone());
            let fetch =
                |target: &Path| server.request(stop, |rest| values::download(rest, &route(member, blob), blob, target));
            cache.link(blob, &file, &|| stop.is_asked(), fetch)?;
            self.files.insert(blob.into(), own);
        }
        Ok(file)
    }
}

/// The value in a part of an interpreter's answer. A file is handed to the server, and removed.
pub fn take(member: MemberContext, part: Frame) -> anyhow::Result<Value> {
    match part.kind {
        frame::BYTES if part.body.len() <= MAX_INLINE_BYTES => Ok(Value::Bytes(part.body.to_vec().into())),
        frame::FILE => {
            let file = OwnFile(OsStr::from_bytes(part.body).into());
            send(member, &file.0).map(Value::Blob).context("cannot hand over the result")
        }
        _ => bail!("its interpreter gave a value that is neither a file nor at most {MAX_INLINE_BYTES} bytes"),
    }
}

fn send(member: MemberContext, file: &Path) -> anyhow::Result<String> {
    let MemberContext { server, cache, stop, .. } = member;
    let blob = hash_of(file)?;
    let route = route(member, &blob);
    if !server.request(stop, |rest| values::hand_over(rest, &route, file, server.state_folder()))? {
        server.request(stop, |rest| rest.upload(&route, file))?;
        // The next call may well need it.
        cache.adopt(&blob, file);
    }
    Ok(blob)
}

fn route(member: MemberContext, blob: &str) -> String {
    member.route(&format!("values/{blob}"))
}
