//! Finds a member's inputs among the outputs of one earlier job.

use std::ops::Range;

use anagrammer_proto::job::JobId;

use super::wanted::Wanted;
use crate::store::{Error, Output, Reader};

/// If the members that one needs have left no more than this, all of it is read. If not, each path is looked up.
const FEW_OUTPUTS: u32 = 64;

/// Members of an earlier job whose outputs count.
pub struct Supply {
    pub members: Vec<Range<u32>>,
    /// False for a job that lies further back.
    pub is_direct: bool,
}

impl Supply {
    /// The wanted outputs of these members. The cost goes by what they have left or by what is wanted, whichever is
    /// less, so that neither a merge of many files nor a split into many grows with the square of their number.
    pub fn outputs(&self, reader: &Reader, job: JobId, wanted: &Wanted) -> Result<Vec<Output>, Error> {
        let members = &self.members;
        let mut outputs = Vec::new();
        let mut are_few = members.iter().map(ExactSizeIterator::len).sum::<usize>() <= FEW_OUTPUTS as usize;
        for range in members {
            if are_few {
                outputs.extend(reader.outputs_of(job, range.clone(), FEW_OUTPUTS + 1)?);
                are_few = outputs.len() <= FEW_OUTPUTS as usize;
            }
        }
        if !are_few {
            outputs.clear();
            for paths in wanted.ranges() {
                outputs.extend(reader.outputs_at(job, &paths)?);
            }
            let members = merged(members);
            outputs.retain(|output| {
                let next = members.partition_point(|range| range.end <= output.maker.index);
                members.get(next).is_some_and(|range| range.contains(&output.maker.index))
            });
        }
        outputs.retain(|output| wanted.includes(&output.entry, false));
        outputs.sort_by(|a, b| (a.maker, &a.entry.path).cmp(&(b.maker, &b.entry.path)));
        outputs.dedup_by(|a, b| a.maker == b.maker && a.entry.path == b.entry.path);
        Ok(outputs)
    }
}

/// The same indexes, in ranges that are in order and apart.
fn merged(ranges: &[Range<u32>]) -> Vec<Range<u32>> {
    let mut ranges = ranges.to_vec();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let overlaps = next.start <= last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
    ranges
}
