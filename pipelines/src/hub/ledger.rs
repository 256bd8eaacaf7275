//! Which files a pipeline has finished with.
//!
//! `done` has 16 bytes for each. Before lines are appended to an output, `intent` notes them and their files. After
//! a crash between the two, finding those lines in place tells that the files are done.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anagrammer_unix::os_text;
use serde::{Deserialize, Serialize};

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
    /// The file `done` and the path of `intent`, if it is to outlast the process.
    stored: Option<(File, PathBuf)>,
}

impl Ledger {
    pub fn open(folder: &Path) -> io::Result<Ledger> {
        let file = File::options().create(true).append(true).open(folder.join("done"))?;
        let intent = folder.join("intent");
        let bytes = fs::read(folder.join("done"))?;
        let keys = bytes.as_chunks().0;
        file.set_len(size_of_val(keys) as u64)?;
        folder.ancestors().take(3).try_for_each(|folder| File::open(folder)?.sync_all())?;
        let intended =
            fs::read(&intent).ok().and_then(|bytes| postcard::from_bytes::<(Vec<u128>, Vec<Append>)>(&bytes).ok());
        let mut ledger = Ledger {
            done: keys.iter().copied().map(u128::from_le_bytes).collect(),
            unsaved: Vec::new(),
            stored: Some((file, intent)),
        };
        if let Some((keys, appends)) = intended
            .filter(|(keys, appends)| !keys.iter().all(|key| ledger.has(*key)) && appends.iter().any(is_in_place))
        {
            for Append { file, text, .. } in appends.iter().filter(|append| !is_in_place(append)) {
                File::options().create(true).append(true).open(os_text::path(file))?.write_all(text)?;
            }
            ledger.add(&keys);
        }
        Ok(ledger)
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

    pub fn intend(&self, keys: &[u128], appends: &[Append]) -> io::Result<()> {
        let Some((_, intent)) = self.stored.as_ref().filter(|_| !keys.is_empty() && !appends.is_empty()) else {
            return Ok(());
        };
        fs::write(intent, postcard::to_stdvec(&(keys, appends)).map_err(io::Error::other)?)
    }

    /// What cannot be saved now waits for the next [`Self::save`].
    pub fn add(&mut self, keys: &[u128]) {
        self.done.extend(keys);
        if self.is_stored() {
            self.unsaved.extend(keys);
            _ = self.save();
        }
    }

    pub fn save(&mut self) -> io::Result<()> {
        if let Some((file, _)) = self.stored.as_mut().filter(|_| !self.unsaved.is_empty()) {
            let length = file.metadata()?.len();
            let written = file
                .write_all(&Vec::from_iter(self.unsaved.iter().flat_map(|key| key.to_le_bytes())))
                .and_then(|()| file.sync_data());
            written.inspect_err(|_| _ = file.set_len(length))?;
            self.unsaved.clear();
        }
        Ok(())
    }
}

fn is_in_place(Append { file, offset, text }: &Append) -> bool {
    let mut found = vec![0; text.len()];
    File::open(os_text::path(file)).and_then(|file| file.read_exact_at(&mut found, *offset)).is_ok() && found == *text
}
