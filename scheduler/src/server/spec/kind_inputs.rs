//! Lists what a job of a kind reads, so that its result can say what it was given.

use std::collections::BTreeSet;

use anagrammer_proto::api::JobRequest;
use anagrammer_spec::kind::{KindInfo, SHIPPED_FOLDER};
use anagrammer_spec::location::Location;

/// The list is a part of the job's spec, whose size is limited.
const MAX_LIST_BYTES: usize = 256 << 10;

/// `None` if the job's result is not to be reused. A job that `has_own_files` reads them where they are.
pub fn list(kind: &KindInfo, request: &JobRequest, has_own_files: bool) -> Option<Vec<String>> {
    // Hashing a large video would slow down a job that nobody is going to resume.
    let may_be_resumed = request.resume || request.workflow.is_some();
    if !may_be_resumed || kind.is_workload || kind.service.is_some() {
        return None;
    }
    let spec = request.spec.as_ref()?;
    let mut inputs = (kind.inputs)(spec);
    if has_own_files {
        // What a file leads to is not known while an earlier step has yet to make it.
        inputs.extend((kind.files)(spec).ok()?.into_iter().map(Location::Path));
    } else {
        inputs.retain(|input| input.path().is_none());
    }
    let mut names = BTreeSet::from_iter(inputs.iter().map(Location::uri));
    names.extend(request.include.iter().cloned());
    names.extend((!has_own_files).then(|| SHIPPED_FOLDER.into()));
    (names.iter().map(String::len).sum::<usize>() <= MAX_LIST_BYTES).then(|| Vec::from_iter(names))
}
