//! Gives a new job's members the results of an earlier job's, for `run --resume`.

use std::collections::BTreeSet;
use std::mem::take;
use std::{fs, io};

use anagrammer_proto::api::Reuse;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;

use super::attempts::AttemptLog;
use super::rows::AttemptRow;
use super::sql::Sql;
use super::{Error, NewJob, StateFolder, Store, prune};
use crate::core::MemberState;

/// How many results are in memory at once.
const BATCH: usize = 4096;

/// Gives the members that now have a result. The earlier jobs keep their own.
pub(super) fn copy_results(store: &Store, id: JobId, new: &NewJob) -> Result<Vec<(u32, MemberState)>, Error> {
    let db = &store.db;
    let own_log = AttemptLog::of(db, id);
    let mut reused = BTreeSet::new();
    for reuse in &new.reuse {
        let pairs = BTreeSet::from_iter(reuse.members.iter().copied());
        let mut copies = Vec::new();
        AttemptLog::of(db, reuse.job).for_each(|attempt| {
            let earlier = attempt.row.member;
            for &(_, own) in pairs.range((earlier, 0)..(earlier, new.items.count())) {
                if attempt.row.has_succeeded() && reused.insert(own) {
                    let mut copy = AttemptRow { member: own, reused: true, ..attempt.row.clone() };
                    super::outputs::record(db, id, &mut copy)?;
                    copies.push(copy);
                }
            }
            if copies.len() < BATCH { Ok(()) } else { own_log.append(take(&mut copies), Time::now()) }
        })?;
        own_log.append(copies, Time::now())?;
        db.run("UPDATE jobs SET succeeded = ?1, reused = ?1 WHERE id = ?2", (reused.len(), id.0))?;
        link_files(&store.folder, id, reuse)
            .map_err(|error| Error::Conflict(format!("cannot reuse job {}: {error}", reuse.job)))?;
        if reuse.is_superseded {
            prune::remove_job(db, reuse.job)?;
        }
    }
    Ok(reused.into_iter().map(|index| (index, MemberState::Succeeded)).collect())
}

fn link_files(folder: &StateFolder, id: JobId, reuse: &Reuse) -> io::Result<()> {
    if !folder.job(reuse.job).exists() {
        return Ok(());
    }
    let logs = reuse
        .members
        .iter()
        .map(|(from, to)| (folder.logs(Member::new(reuse.job, *from)), folder.logs(Member::new(id, *to))));
    for (source, target) in logs {
        let Ok(entries) = source.read_dir() else { continue };
        fs::create_dir_all(&target)?;
        for entry in entries {
            let name = entry?.file_name();
            if !target.join(&name).exists() {
                // Not every file system has links.
                fs::hard_link(source.join(&name), target.join(&name))
                    .or_else(|_| fs::copy(source.join(&name), target.join(&name)).map(drop))?;
            }
        }
    }
    Ok(())
}
