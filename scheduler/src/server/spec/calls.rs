//! Checks what makes a job one of calls.

use std::time::Duration;

use anagrammer_proto::api::JobRequest;
use anagrammer_proto::call::CallSpec;

use crate::core::Items;
use crate::server::fields::label;

/// `None` for any other job.
pub fn validate(request: &JobRequest, items: &Items, idle_limit: Duration) -> Result<Option<CallSpec>, String> {
    let Some(calls) = &request.calls else { return Ok(None) };
    if !request.open_ended || !matches!(items, Items::List(list) if list.is_empty()) {
        return Err("calls: the job must be open_ended, and have no items yet".into());
    }
    let for_commands = [
        ("kind", request.kind.is_some()),
        ("in", !request.inputs.is_empty()),
        ("out", !request.outputs.is_empty()),
        ("input", request.input.is_some()),
        ("pipe", request.pipe),
        ("member_env", !request.member_env.is_empty()),
        ("resume", request.resume),
        ("workflow", request.workflow.is_some()),
    ];
    if let Some((field, _)) = for_commands.iter().find(|(_, is_given)| *is_given) {
        return Err(format!("{field}: a job of calls does not take this"));
    }
    let function = label("calls: function", &calls.function)?;
    Ok(Some(CallSpec { function, idle_limit, ..calls.clone() }))
}
