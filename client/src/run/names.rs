//! Chooses names for members' files in one folder, so that none replaces another member's.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anagrammer_proto::files::FileEntry;
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::{backup, tree};
use anagrammer_unix::os_text;

/// The names that one job's files have taken so far.
#[derive(Default)]
pub struct Names {
    /// What each name has been given.
    pub taken: HashMap<String, FileEntry>,
    /// Those that failed members' files have. Such a file yields to one of a member that succeeded.
    pub of_failures: HashSet<String>,
    /// Those of the backups made so far.
    pub of_backups: HashSet<String>,
}

/// The member that wants a name, and where.
#[derive(Clone, Copy)]
pub struct Claimant<'a> {
    pub folder: &'a Path,
    pub index: u32,
    pub succeeded: bool,
}

impl Names {
    /// The `wanted` name, unless it or a folder above it is taken. Then that part gets the member's number added.
    pub fn choose(&self, wanted: &str, file: &FileEntry, member: Claimant) -> String {
        match wanted.rsplit_once('/') {
            Some((above, last)) => {
                let above = self.choose(above, &FileEntry::default(), member);
                self.choose_last_part(format!("{above}/{last}"), file, member)
            }
            None => self.choose_last_part(wanted.into(), file, member),
        }
    }

    fn choose_last_part(&self, name: String, entry: &FileEntry, member: Claimant) -> String {
        // With `may_displace`, a file of the user's or of a failure is no obstacle.
        let is_free = |name: &str, may_displace: bool| match self.taken.get(name) {
            Some(known) if known.blob == entry.blob && known.link == entry.link => true,
            // So nothing is ever written through a link that a member left.
            Some(known) => may_displace && self.of_failures.contains(name) && !known.is_folder() && !entry.is_folder(),
            None if may_displace => true,
            None => {
                let place = member.folder.join(os_text::path(name));
                place.symlink_metadata().is_err() || entry.is_at(&place)
            }
        };
        if is_free(&name, member.succeeded) {
            return name;
        }
        let own = name + &backup::suffix(member.index);
        if is_free(&own, member.succeeded && !entry.is_folder() && !self.of_backups.contains(&own)) {
            return own;
        }
        (1..).map(|number| own.clone() + &backup::suffix(number)).find(|name| is_free(name, false)).unwrap_or_default()
    }

    /// Notes that the file has its name, and so have the folders above it.
    pub fn reserve(&mut self, file: &FileEntry, succeeded: bool) {
        for folder in tree::folders_above(&file.path) {
            self.taken.entry(folder.into()).or_default();
        }
        let is_first = self.taken.insert(file.path.clone(), file.clone()).is_none();
        if succeeded {
            self.of_failures.remove(&file.path);
        } else if is_first {
            self.of_failures.insert(file.path.clone());
        }
    }
}
