//! Checks a request with no server, for a dry run.

use anagrammer_proto::api::{JobRequest, Submitter};
use anagrammer_proto::command::CommandSpec;
use anagrammer_spec::account::{current_account, current_owner};
use anagrammer_spec::kind::{self, KindInfo};

use super::{Settings, Validator};
use crate::core::Items;
use crate::server::fields;

/// What to assume of a server that is not asked.
#[derive(Clone, Copy)]
pub struct Rehearsal {
    /// The built-in kinds of job.
    pub kinds: &'static [KindInfo],
    /// Whether it would let the job run in its submitter's folder.
    pub is_here: bool,
    /// Whether it has a Mesos master.
    pub has_master: bool,
    /// Whether it outlives the command.
    pub is_persistent: bool,
}

/// Checks a request from this process as a server would, and gives what its members would run. Its list may be empty.
pub fn rehearse(request: &JobRequest, rehearsal: Rehearsal) -> Result<(CommandSpec, Items), String> {
    let Rehearsal { kinds, is_here, has_master, is_persistent } = rehearsal;
    let items = Items::of(request)?;
    fields::hooks(request)?;
    let submitter = Submitter {
        account: current_account(),
        owner: None,
        folder: String::new(),
        umask: None,
        environment: None,
        leaves_planning: false,
    };
    let kind = request.kind.as_ref().map(|name| kind::find(kinds, name)).transpose()?;
    let owner = current_owner();
    let server =
        Settings { owner: &owner, has_master, is_persistent, output_limit: None, idle_limit: Default::default() };
    let spec = Validator { server, submitter: Some(&submitter), request, items: &items, kind, is_here }.job_spec()?;
    Ok((spec.command().cloned().unwrap_or_default(), items))
}
