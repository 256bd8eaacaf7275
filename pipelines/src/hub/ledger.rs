//! Which files a pipeline has finished with.
//!
//! The file `done` has a key of 16 bytes for each. Output is appended before that key is, so a crash can come between
//! the two. So the file `intent` is a write-ahead log of one batch, with its keys and its lines. If the next start
//! finds some of those lines in place, it completes the batch.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anagrammer_unix::os_text;
use serde::{Deserialize, Serialize};

/// Text that is to be added to a file, which now ends at `offset`.
#[derive(Serialize, Deserialize)]
pub struct Append {
    /// As [`os_text`] has it.
    pub file: String,
    pub offset: u64,
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
}

#[derive(Default)]
pub struct Ledger {
    done: foldhash::HashSet<u128>,
    /// Those of `done` that its file lacks.
    unsaved: Vec<u128>,
    /// `None` if it need not outlast the process.
    stored: Option<Stored>,
}

struct Stored {
    done: File,
    intent: PathBuf,
}

impl Ledger {
    pub fn open(folder: &Path) -> io::Result<Ledger> {
        let file = File::options().create(true).append(true).open(folder.join("done"))?;
        let bytes = fs::read(folder.join("done"))?;
        let (keys, _partly_written) = bytes.as_chunks();
        file.set_len(size_of_val(keys) as u64)?;
        // The file, its folder and the job's folder may all be new, so the folders that list them are synced.
        folder.ancestors().take(3).try_for_each(|folder| File::open(folder)?.sync_all())?;
        let intent = folder.join("intent");
        let intended = postcard::from_bytes::<(Vec<u128>, Vec<Append>)>(&fs::read(&intent).unwrap_or_default());
        let done = keys.iter().copied().map(u128::from_le_bytes).collect();
        let mut ledger = Ledger { done, unsaved: Vec::new(), stored: Some(Stored { done: file, intent }) };
        if let Ok((keys, appends)) = intended {
            ledger.recover(&keys, &appends)?;
        }
        Ok(ledger)
    }

    /// Completes the last batch, if a crash came after its first lines were appended and before its keys were.
    fn recover(&mut self, keys: &[u128], appends: &[Append]) -> io::Result<()> {
        if appends.iter().any(is_in_place) && !keys.iter().all(|key| self.has(*key)) {
            for Append { file, text, .. } in appends.iter().filter(|append| !is_in_place(append)) {
                File::options().create(true).append(true).open(os_text::path(file))?.write_all(text)?;
            }
            self.add(keys);
        }
        Ok(())
    }

    pub fn is_stored(&self) -> bool {
        self.stored.is_some()
    }

    pub fn entries(&self) -> u64 {
        self.done.len() as u64
    }

    pub fn has(&self, key: u128) -> bool {
        self.done.contains(&key)
    }

    /// Notes a batch before its lines are appended.
    pub fn intend(&mut self, keys: &[u128], appends: &[Append]) -> io::Result<()> {
        // The note covers one batch only, so `done` must have all before it.
        self.save()?;
        match &self.stored {
            Some(Stored { intent, .. }) if !keys.is_empty() && !appends.is_empty() => {
                fs::write(intent, postcard::to_stdvec(&(keys, appends)).map_err(io::Error::other)?)
            }
            _ => Ok(()),
        }
    }

    /// What cannot be saved now is saved before the next batch.
    pub fn add(&mut self, keys: &[u128]) {
        self.done.extend(keys);
        if self.is_stored() {
            self.unsaved.extend(keys);
            _ = self.save();
        }
    }

    fn save(&mut self) -> io::Result<()> {
        if let Some(Stored { done, .. }) = self.stored.as_mut().filter(|_| !self.unsaved.is_empty()) {
            let length = done.metadata()?.len();
            let bytes = Vec::from_iter(self.unsaved.iter().flat_map(|key| key.to_le_bytes()));
            done.write_all(&bytes).and_then(|()| done.sync_data()).inspect_err(|_| _ = done.set_len(length))?;
            self.unsaved.clear();
        }
        Ok(())
    }
}

fn is_in_place(Append { file, offset, text }: &Append) -> bool {
    let mut found = vec![0; text.len()];
    File::open(os_text::path(file)).and_then(|file| file.read_exact_at(&mut found, *offset)).is_ok() && found == *text
}
