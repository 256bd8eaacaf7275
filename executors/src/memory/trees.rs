//! Finds the processes of each member.
//!
//! A process is a member's if its parent is, if it is in the member's process group, or if it has the member's
//! `$ANAGRAMMER_RESULT`. Once found, it stays the member's. So one escapes only if it drops all three between two looks.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anagrammer_unix::processes::{self, Listed, Process};
use rustix::process::{Pid, RawPid, getpid};

use crate::generic::RESULT_VARIABLE;

/// What a member's processes are known by.
#[derive(Clone)]
pub struct Root {
    /// Its first process, which leads its group.
    pub id: Pid,
    pub result_file: PathBuf,
}

struct Known {
    listed: Listed,
    /// As it was when it was first seen.
    process: Process,
    /// The first process of its member.
    root: Option<Pid>,
    /// Its value of the variable, once that has been looked up. It is empty if it has none.
    result_file: Option<Vec<u8>>,
}

/// The machine's processes. Each is read once, so a look costs little more than listing /proc.
#[derive(Default)]
pub struct Trees {
    known: BTreeMap<RawPid, Known>,
}

impl Trees {
    /// The processes of each member, by its first one.
    pub fn find(&mut self, roots: &[Root]) -> HashMap<Pid, Vec<Pid>> {
        self.refresh();
        let executor = getpid();
        // The ids in a /proc of another PID namespace mean other processes.
        let started = |root: &Root| {
            let Known { process, .. } = self.known.get(&root.id.as_raw_pid())?;
            (process.parent == Some(executor)).then_some(process.started)
        };
        let roots = Vec::from_iter(roots.iter().filter_map(|root| Some((root, started(root)?))));
        let mut trees = HashMap::from_iter(roots.iter().map(|(root, _)| (root.id, Vec::new())));
        let earliest = roots.iter().map(|(_, started)| *started).min().unwrap_or(u64::MAX);

        let candidates = self.known.iter().filter(|(_, known)| known.process.started >= earliest);
        for id in Vec::from_iter(candidates.map(|(id, _)| *id)) {
            let parent = self.known[&id].process.parent;
            let parents_root = parent.and_then(|parent| self.known.get(&parent.as_raw_pid())?.root);
            let Some(known) = self.known.get_mut(&id) else { continue };
            let relations = [known.root, Some(known.process.id), parents_root, known.process.group];
            known.root = relations.into_iter().flatten().find(|root| trees.contains_key(root));
            if known.root.is_none() && parent != Some(executor) {
                known.root = known.root_by_variable(&roots);
            }
            if let Some(tree) = known.root.and_then(|root| trees.get_mut(&root)) {
                tree.push(known.process.id);
            }
        }
        trees
    }

    fn refresh(&mut self) {
        let mut former = std::mem::take(&mut self.known);
        for listed in processes::list() {
            let id = listed.id.as_raw_pid();
            let read = || Some(Known { listed, process: Process::read(listed.id)?, root: None, result_file: None });
            let known = former.remove(&id).filter(|known| known.listed == listed).or_else(read);
            self.known.extend(known.map(|known| (id, known)));
        }
    }
}

impl Known {
    /// Each root comes with the time at which it started, as the slot's last member may have had the same file.
    fn root_by_variable(&mut self, roots: &[(&Root, u64)]) -> Option<Pid> {
        let file = self.result_file.get_or_insert_with(|| self.process.variable(RESULT_VARIABLE).unwrap_or_default());
        let mut earlier = roots.iter().filter(|(_, started)| *started <= self.process.started);
        earlier.find(|(root, _)| root.result_file.as_os_str().as_bytes() == file).map(|(root, _)| root.id)
    }
}
