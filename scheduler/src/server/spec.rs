//! Makes the spec that the generic executor runs from a job's request.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anagrammer_proto::api::JobRequest;
use anagrammer_proto::command::{CommandSpec, KindSpec};
use anagrammer_proto::job::Json;
use anagrammer_proto::time::Time;
use anagrammer_spec::kind::{self, SHIPPED_FOLDER};
use anagrammer_spec::location::inside;
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_spec::placeholders::{self, has_placeholder};

use super::fields::{duration, passable, resources, texts};
use super::request::Terms;
use crate::core::Items;

/// A spec goes through the Mesos master for every lease.
const MAX_SPEC_BYTES: usize = 1 << 20;

pub fn spec(request: &JobRequest, is_here: bool, items: &Items, terms: Terms) -> Result<CommandSpec, String> {
    let mut arguments: Vec<_> = request.command.iter().map(|argument| argument.0.clone()).collect();
    let kind = request.kind.as_ref().map(|name| kind::find(terms.kinds, name)).transpose()?;
    match &request.script {
        None if kind.is_some() => {}
        _ if request.spec.is_some() => return Err("a spec needs a kind".into()),
        None if arguments.first().is_none_or(|program| program.trim().is_empty()) => {
            return Err("the command is empty".into());
        }
        _ => {}
    }
    arguments.iter().try_for_each(|argument| passable("an argument", argument))?;
    if kind.is_none() && matches!(items, Items::List(_)) && !arguments.iter().any(|argument| has_placeholder(argument))
    {
        arguments.push("{}".into());
    }
    // Digits are safe anywhere.
    let is_number =
        |index| items.get(index).is_some_and(|item| !item.is_empty() && item.bytes().all(|b| b.is_ascii_digit()));
    let has_text = matches!(items, Items::List(_)) && !(0..items.count()).all(is_number);
    if kind.is_none() && request.script.is_none() && has_text {
        placeholders::check(&arguments)?;
    }
    let env = texts(request.env.clone());
    check_variables(&env)?;
    if let Some(cwd) = request.cwd.as_ref().filter(|cwd| !cwd.starts_with('/')) {
        return Err(format!("cwd: \"{cwd}\" is not an absolute path"));
    }
    let path = |text: &String| match is_uri(text) {
        true => match text.parse::<Location>()? {
            Location::Jar(archive, _) if matches!(*archive, Location::Jar(..)) => Err("archives do not nest".into()),
            location if location.path().is_some_and(Path::is_relative) => {
                Err(format!("{text} needs an absolute file: URI"))
            }
            _ => Ok(text.clone()),
        },
        false => inside(text),
    };
    let paths = |field: &str, paths: &[String]| {
        paths
            .iter()
            .map(|text| path(text).map_err(|problem| format!("{field}: {problem}")))
            .collect::<Result<Vec<_>, _>>()
    };
    let is_in_place = is_here && request.cwd.is_some();
    let inputs = match is_in_place {
        true if request.include.iter().chain(&request.inputs).any(|input| is_uri(input)) => {
            return Err("a URI in include or in fills a fresh folder, so it does not go with cwd".into());
        }
        true if request.after.is_empty() => Vec::new(),
        // Those that the earlier jobs return are brought there.
        true => request.include.iter().chain(&request.inputs).filter_map(|input| inside(input).ok()).collect(),
        false => [paths("include", &request.include)?, paths("in", &request.inputs)?].concat(),
    };
    let names_file = |input: &String| !is_uri(input) && !has_placeholder(input);
    match (inputs.is_empty(), &request.cwd) {
        (false, Some(_)) if !is_in_place => {
            return Err("include and in fill a fresh folder, so they do not go with cwd".into());
        }
        (false, None) if request.files.is_empty() && request.after.is_empty() && inputs.iter().any(names_file) => {
            return Err("include and in choose from files, which is empty; upload them first".into());
        }
        (true, None) if is_here && terms.submitter.is_none() && kind.is_none() => {
            return Err("here: through the API, the job's folder must be named in cwd".into());
        }
        _ => {}
    }
    // A command's own server has nobody to keep files for that are where they are wanted already.
    let leaves_outputs = is_in_place && !terms.is_persistent && kind.is_none();
    let has_own_files = request.local || is_here;
    if request.race && request.outputs.iter().any(|output| is_uri(output)) {
        return Err("out: every member that succeeds would deliver to a URI, so a race takes only paths".into());
    }
    let may_get_files = !has_own_files && !request.after.is_empty();
    let has_shipped =
        kind.is_some() && (may_get_files || request.files.iter().any(|file| file.path.starts_with(SHIPPED_FOLDER)));
    let [cpus, mebibytes, _] = resources(request)?.amounts();
    let timeout = duration("timeout", &request.timeout)?;
    if timeout == Some(Duration::ZERO) {
        return Err("timeout: it must be above zero".into());
    }
    Ok(CommandSpec {
        arguments,
        script: request.script.as_deref().map(plain_script).transpose()?,
        has_items: !matches!(items, Items::None),
        env,
        cwd: request.cwd.clone(),
        timeout,
        input: request
            .spec
            .as_ref()
            .or(request.input.as_ref())
            .and_then(|input| Json::from_bytes(input.text().as_bytes()).ok()),
        submitted: (!inputs.is_empty()).then(Time::now),
        inputs: inputs.into_iter().chain(has_shipped.then(|| SHIPPED_FOLDER.into())).collect(),
        outputs: if leaves_outputs { request.outputs.clone() } else { paths("out", &request.outputs)? },
        leaves_outputs,
        umask: terms.submitter.and_then(|submitter| submitter.umask).map(|umask| umask & 0o777),
        output_limit: terms.output_limit.filter(|_| !request.whole_output),
        local: has_own_files,
        race: request.race,
        kind: kind.map(|kind| KindSpec {
            name: kind.name.into(),
            is_service: kind.service.is_some(),
            cpus,
            mebibytes,
            replaces: kind.replaces.iter().map(|pattern| pattern.to_string()).collect(),
            previews: kind.previews.filter(|_| terms.is_persistent).map(String::from),
        }),
    })
}

/// The submitter's variables on one line, and their hash.
pub fn checked_environment(json: &Json) -> Result<(Json, String), String> {
    let variables = json.parse().map_err(|error| format!("environment: {error}"))?;
    check_variables(&variables)?;
    let json = Json::of(&variables);
    check_size(&json)?;
    let hash = blake3::hash(json.text().as_bytes()).to_string();
    Ok((json, hash))
}

pub fn check_size(spec: &Json) -> Result<(), String> {
    if spec.text().len() > MAX_SPEC_BYTES {
        let limit = MAX_SPEC_BYTES >> 20;
        return Err(format!(
            "command, script, env and input together are over {limit} MiB; ship large data with include"
        ));
    }
    Ok(())
}

/// A shell would take a byte-order mark or a carriage return for part of a command.
pub fn plain_script(script: &str) -> Result<String, String> {
    let script = script.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if script.trim().is_empty() { Err("the script is empty".into()) } else { Ok(script) }
}

fn check_variables(variables: &BTreeMap<String, String>) -> Result<(), String> {
    for (name, value) in variables {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("env: \"{name}\" is not a variable's name"));
        }
        passable(&format!("the variable {name}"), value)?;
    }
    Ok(())
}
