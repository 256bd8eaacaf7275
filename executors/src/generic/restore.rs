//! Puts a folder back as its snapshot has it. Only what has been touched is read or copied.

use std::collections::HashSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use anagrammer_transfer::Cache;
use anagrammer_transfer::files::has_content;
use anagrammer_transfer::stamp::Stamp;
use anagrammer_transfer::tree::joined;
use anagrammer_unix::folders::{is_ours, remove_tree};
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use rustix::fs::{Timespec, Timestamps, futimens};

use super::snapshot::{Entry, KnownFile, Snapshot};

/// Where a missing file is looked for. Neither place is trusted: what is taken from there is hashed.
#[derive(Clone, Copy)]
pub struct Spares<'a> {
    /// A folder that should have the same files.
    pub twin: Option<&'a Path>,
    pub cache: &'a Cache,
}

impl Snapshot {
    /// Removes what is new or changed, and makes what is missing. Fails if a file has no sound spare.
    pub fn restore(&mut self, spares: Spares) -> anyhow::Result<()> {
        let root = self.root.clone();
        let mut intact = HashSet::with_capacity(self.entries.len());
        if let Ok(found) = root.symlink_metadata() {
            self.prune(String::new(), &root, &found, &mut intact)?;
        }
        // A folder sorts before all that is in it.
        for (name, entry) in self.entries.iter_mut().filter(|(name, _)| !intact.contains(*name)) {
            let below = os_text::path(name);
            let path = root.join(&below);
            match entry {
                Entry::Folder { mode } => {
                    fs::create_dir(&path)?;
                    fs::set_permissions(&path, Permissions::from_mode(*mode))?;
                }
                Entry::Link { target } => symlink(os_text::path(target), &path)?,
                Entry::File(file) => {
                    spares.copy(&below, &file.hash, &path).with_context(|| format!("cannot restore {name}"))?;
                    file.impose_on(&path)?;
                }
            }
        }
        self.settle()
    }

    /// Whether the folder is as the snapshot has it. This changes nothing.
    pub fn is_intact(&self) -> bool {
        let mut count = 0;
        let are_known = walkdir::WalkDir::new(&self.root).follow_root_links(false).into_iter().all(|found| {
            count += 1;
            found.is_ok_and(|found| match (self.at(found.path()), found.path().symlink_metadata()) {
                (Some(Entry::Folder { mode }), Ok(now)) => now.is_dir() && now.mode() & 0o7777 == *mode,
                (Some(Entry::File(file)), Ok(now)) => {
                    Stamp::of(&now) == file.stamp && file.has_same_content(found.path(), &file.stamp)
                }
                _ => !self.is_new(found.path()),
            })
        });
        are_known && count == self.entries.len()
    }

    /// Removes what is amiss at and below `path`, and adds the names of the rest to `intact`. No link is followed.
    fn prune(&mut self, name: String, path: &Path, found: &Metadata, intact: &mut HashSet<String>) -> io::Result<()> {
        let stays = match self.entries.get_mut(&name) {
            Some(Entry::Folder { mode }) if found.is_dir() && is_ours(found) => {
                if found.mode() & 0o7777 != *mode {
                    fs::set_permissions(path, Permissions::from_mode(*mode))?;
                }
                for child in path.read_dir()? {
                    let child = child?;
                    self.prune(joined(&name, child.file_name().as_ref()), &child.path(), &child.metadata()?, intact)?;
                }
                true
            }
            Some(Entry::Link { target }) => path.read_link().is_ok_and(|now| now == os_text::path(target)),
            Some(Entry::File(file)) if found.is_file() => file.mend(path, Stamp::of(found))?,
            _ => false,
        };
        if stays {
            intact.insert(name);
            Ok(())
        } else if found.is_dir() {
            remove_tree(path)
        } else {
            fs::remove_file(path)
        }
    }
}

impl KnownFile {
    /// Whether the file can stay. One with the right content gets its mode and its time back.
    fn mend(&mut self, path: &Path, now: Stamp) -> io::Result<bool> {
        // Through a new hard link, as to an output's target, a later member would change another's file.
        let was_shared = self.stamp.links > 1 && now.inode == self.stamp.inode && now.looks_like(&self.stamp);
        let stays =
            (now.links == 1 || was_shared) && now.owner == self.stamp.owner && self.has_same_content(path, &now);
        if stays && !now.looks_like(&self.stamp) {
            self.impose_on(path)?;
        } else if stays && now != self.stamp {
            self.stamp = now;
            self.is_settled = false;
        }
        Ok(stays)
    }

    /// Gives this file's mode and time to a copy of it, and from then on stands for that copy.
    fn impose_on(&mut self, copy: &Path) -> io::Result<()> {
        let [tv_sec, tv_nsec] = self.stamp.modified;
        let time = Timespec { tv_sec, tv_nsec };
        let file = File::open(copy)?;
        futimens(&file, &Timestamps { last_access: time, last_modification: time })?;
        file.set_permissions(Permissions::from_mode(self.stamp.mode & 0o7777))?;
        self.stamp = Stamp::of(&file.metadata()?);
        self.is_settled = false;
        Ok(())
    }
}

impl Spares<'_> {
    fn copy(self, name: &Path, hash: &str, target: &Path) -> anyhow::Result<()> {
        let twin = self.twin.map(|folder| folder.join(name)).filter(|twin| twin.is_file());
        if let Some(mut twin) = twin.and_then(|twin| File::open(twin).ok()) {
            io::copy(&mut twin, &mut File::create(target)?)?;
            if has_content(target, hash) {
                return Ok(());
            }
        }
        ensure!(self.cache.copy_out(hash, target)?, "this host has no sound copy of it");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use anagrammer_transfer::tree;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NAMES: [&str; 8] = ["", "a", "d", "d/b", "d/e", "d/e/c", "link", "new"];

    fn fill(root: &Path) {
        fs::create_dir_all(root.join("d/e")).unwrap();
        ["a", "d/b", "d/e/c"].iter().for_each(|name| fs::write(root.join(name), name).unwrap());
        symlink("d/b", root.join("link")).unwrap();
    }

    /// All that a member could notice.
    fn describe(root: &Path) -> BTreeMap<String, String> {
        let describe = |path: &Path| {
            let found = path.symlink_metadata().unwrap();
            let file = found.is_file().then(|| (fs::read(path).unwrap(), found.modified().unwrap(), found.nlink()));
            format!("{:o} {:?} {file:?}", found.mode(), path.read_link().ok())
        };
        tree::contents(root).unwrap().into_iter().map(|(name, path)| (name, describe(&path))).collect()
    }

    /// One of the things that a member may do. Many fail, depending on what is at the path by now.
    fn spoil(action: u8, path: &Path, outside: &Path) -> io::Result<()> {
        let remove = || remove_tree(path).or_else(|_| fs::remove_file(path));
        match action {
            0 => remove(),
            1 => fs::write(path, "longer than before"),
            2 => {
                let before = path.metadata()?;
                fs::write(path, vec![b'x'; before.len() as usize])?;
                File::open(path)?.set_modified(before.modified()?)
            }
            3 => fs::set_permissions(path, Permissions::from_mode(0o711)),
            4 => remove().and_then(|()| symlink(outside, path)),
            5 => remove().and_then(|()| fs::create_dir(path)),
            _ => fs::hard_link(path, outside.join("taken")),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(15), cases: 96, ..ProptestConfig::default() })]

        #[test]
        fn whatever_a_member_does_is_undone(actions in prop::collection::vec((0..7u8, 0..NAMES.len()), 0..5)) {
            let scratch = tempfile::tempdir().unwrap();
            let [root, twin, outside] = ["root", "twin", "outside"].map(|name| scratch.path().join(name));
            [&root, &twin, &outside].into_iter().for_each(|folder| fill(folder));
            let mut snapshot = Snapshot::empty(&root);
            snapshot.add_changes().unwrap();
            let before = describe(&root);
            for (action, name) in actions {
                _ = spoil(action, root.join(NAMES[name]).components().as_path(), &outside);
            }
            let left_outside = Vec::from_iter(describe(&outside).into_keys());
            prop_assert!(!snapshot.is_intact() || describe(&root) == before);

            snapshot.restore(Spares { twin: Some(&twin), cache: &Cache::new(scratch.path().into()) }).unwrap();
            prop_assert_eq!(describe(&root), before);
            prop_assert!(snapshot.is_intact());
            prop_assert_eq!(Vec::from_iter(describe(&outside).into_keys()), left_outside);
        }
    }
}
