//! Makes the spec of a workload's step.

use anagrammer_proto::api::JobRequest;
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::job::Json;
use anagrammer_spec::kind::{self, SHIPPED_FOLDER};

use super::{has_shipped_files, kind_spec, on_one_line};
use crate::server::App;
use crate::server::fields::{check_size, label, locations};
use crate::store::{JobSpec, Work};

/// The spec of a step that is a job of another kind. It inherits all from its parent that the request does not replace:
/// the name, the kind with its spec and files, and the outputs.
pub fn validate_step(app: &App, parent: JobSpec, request: &JobRequest) -> Result<JobSpec, String> {
    let kind = kind::find(app.kinds, request.kind.as_deref().unwrap_or_default())?;
    let inherited = parent.command().ok_or("only a workload has steps")?;
    let mut command = CommandSpec {
        kind: Some(kind_spec(app.is_persistent, kind, parent.resources)),
        input: request.spec.as_ref().and_then(on_one_line),
        outputs: locations("out", &request.outputs)?,
        has_items: false,
        ..inherited.clone()
    };
    command.inputs.retain(|input| input != SHIPPED_FOLDER);
    command.inputs.extend(has_shipped_files(request).then(|| SHIPPED_FOLDER.into()));
    check_size(&Json::of(&command))?;
    let name = label("name", request.name.as_deref().unwrap_or(kind.name))?;
    Ok(JobSpec { name, work: Work::Command(command.into()), ..parent })
}
