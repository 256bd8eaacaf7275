//! Checks submitted jobs, and turns them into what the store and the core take.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use anagrammer_proto::api::{DEFAULT_CPUS, DEFAULT_MEBIBYTES, Definition, JobRequest, Origin, Submitter, Text};
use anagrammer_proto::command::{CommandSpec, KindSpec};
use anagrammer_proto::files::inside;
use anagrammer_proto::job::{ExecutorKind, Json};
use anagrammer_proto::kind::{self, KindInfo, SHIPPED_FOLDER};
use anagrammer_proto::location::{Location, is_uri};
use anagrammer_proto::placeholders::{self, has_placeholder};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use anagrammer_proto::units::{IndexRange, parse_duration, parse_mebibytes, parse_range};
use petgraph::graph::DiGraph;

use super::censor::{shown, without_login};
use super::placement::{self, Setup};
use crate::core::{DEFAULT_QUEUE, Items, Job, LOCAL_ATTRIBUTE, SHARED_FOLDERS_ATTRIBUTE};
use crate::mesos::MESOS_ATTRIBUTE;
use crate::store::{After, Hooks, NewJob};

const DEFAULT_PRIORITY: i32 = 2;
const MAX_BATCH: usize = 100_000;
/// A spec goes through the Mesos master for every lease.
const MAX_SPEC_BYTES: usize = 1 << 20;
/// Linux's limit on one argument or variable.
const MAX_TEXT_BYTES: usize = (128 << 10) - 64;
const MAX_NAME_BYTES: usize = 200;

/// What a server adds to every job's spec.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub output_limit: Option<u64>,
    pub kinds: &'static [KindInfo],
    /// False for a command's own server.
    pub is_lasting: bool,
    pub setup: &'a Setup,
    pub submitter: Option<&'a Submitter>,
}

/// Says which job of a batch a problem is with.
pub fn in_batch(number: usize, size: usize) -> impl Fn(String) -> String {
    move |problem| if size > 1 { format!("job {number}: {problem}") } else { problem }
}

pub fn prepare_batch(requests: Vec<JobRequest>, terms: Terms) -> Result<Vec<NewJob>, String> {
    if !(1..=MAX_BATCH).contains(&requests.len()) {
        return Err(format!("a batch must have from 1 to {MAX_BATCH} jobs, not {}", requests.len()));
    }
    let (after, size) = (dependencies(&requests)?, requests.len());
    let environment = terms.submitter.and_then(|submitter| submitter.environment.as_ref());
    let environment = environment.map(checked_environment).transpose()?;
    let mut batch = Vec::with_capacity(size);
    for ((number, request), after) in (1..).zip(requests).zip(after) {
        let mut new = prepare(request, after, terms).map_err(in_batch(number, size))?;
        if let Some((variables, hash)) = environment.as_ref().filter(|_| new.definition.here) {
            new.job.environment = Some(variables.clone());
            new.environment_hash = Some(hash.clone());
        }
        batch.push(new);
    }
    Ok(batch)
}

/// The submitter's variables on one line, and their hash.
fn checked_environment(json: &Json) -> Result<(Json, String), String> {
    let variables = json.parse().map_err(|error| format!("environment: {error}"))?;
    check_variables(&variables)?;
    let json = Json::of(&variables);
    check_size(&json)?;
    let hash = blake3::hash(json.text().as_bytes()).to_string();
    Ok((json, hash))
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

/// Tells a repeated submission from another job under the same key.
fn fingerprint(request: &JobRequest) -> String {
    let mut request = request.clone();
    // These are read once the earlier jobs are done, and those may have made them since.
    if !request.after.is_empty() {
        request.files.clear();
    }
    request.origin = None;
    blake3::hash(Json::of(&request).text().as_bytes()).to_string()
}

fn dependencies(requests: &[JobRequest]) -> Result<Vec<Vec<After>>, String> {
    let mut named = HashMap::<&str, Vec<usize>>::new();
    for (at, name) in requests.iter().enumerate().filter_map(|(at, request)| Some((at, request.name.as_deref()?))) {
        named.entry(name).or_default().push(at);
    }
    let (mut all, mut edges) = (Vec::new(), Vec::new());
    for (at, request) in requests.iter().enumerate() {
        let mut own = Vec::new();
        for Text(reference) in &request.after {
            own.push(match named.get(reference.as_str()).map(Vec::as_slice) {
                None => After::Stored(reference.clone()),
                Some(&[sibling]) => {
                    edges.push((at as u32, sibling as u32));
                    After::Sibling(sibling)
                }
                Some(_) => return Err(format!("after: several jobs in the batch are named \"{reference}\"")),
            });
        }
        all.push(own);
    }
    let graph = DiGraph::<(), ()>::from_edges(edges);
    let mut groups = petgraph::algo::kosaraju_scc(&graph).into_iter();
    match groups.find(|group| group.len() > 1 || graph.contains_edge(group[0], group[0])) {
        None => Ok(all),
        Some(cycle) => {
            let names: Vec<_> =
                cycle.iter().filter_map(|node| requests[node.index()].name.as_deref()).take(20).collect();
            Err(format!("after: these jobs form a dependency cycle: {}", names.join(", ")))
        }
    }
}

fn prepare(mut request: JobRequest, after: Vec<After>, terms: Terms) -> Result<NewJob, String> {
    let fingerprint = request.key.as_ref().map(|_| fingerprint(&request));
    let is_here = placement::decide(&request.placement_query(terms.submitter), terms.setup)?.here;
    let items = items(request.array.take(), request.items.take())?;
    let spec = spec(&request, is_here, &items, terms)?;
    let json = Json::of(&spec);
    check_size(&json)?;
    if terms.is_lasting && !request.reuse.is_empty() {
        return Err("reuse: only `run --resume` reuses results".into());
    }
    let program = || {
        spec.arguments[0].rsplit('/').next().unwrap_or_default().chars().filter(|c| !c.is_control()).take(40).collect()
    };
    let name = request.name.clone().map(|name| label("name", name)).transpose()?;
    let is_reference = |name: &&String| name.eq_ignore_ascii_case("last") || name.bytes().all(|b| b.is_ascii_digit());
    // Jobs through the API, cthulhu's among them, may have such names. `name=` before one reaches it.
    if let Some(name) = name
        .as_ref()
        .filter(is_reference)
        .filter(|_| terms.is_lasting && terms.submitter.is_some() && spec.kind.is_none())
    {
        return Err(format!("name: \"{name}\" would be taken for an id or for the newest job; choose another"));
    }
    let name = name.unwrap_or_else(|| if spec.script.is_some() { "script".into() } else { program() });

    let mut job = Job::new(ExecutorKind::Generic, &name, resources(&request)?, json, items);
    let constraints = texts(request.constraints);
    job.shape.queue = label("queue", request.queue.unwrap_or(DEFAULT_QUEUE.into()))?.into();
    job.shape.constraints = constraints.clone();
    job.shape.constraints.extend(request.local.then(|| (LOCAL_ATTRIBUTE.0.into(), LOCAL_ATTRIBUTE.1.into())));
    // Whoever writes `here` vouches for every host.
    if is_here && !request.here && !request.local {
        job.shape.constraints.insert(SHARED_FOLDERS_ATTRIBUTE.0.into(), SHARED_FOLDERS_ATTRIBUTE.1.into());
    }
    job.shape.image = request.image.clone().map(|image| label("image", image)).transpose()?.map(Into::into);
    job.shape.constraints.extend(request.image.as_ref().map(|_| (MESOS_ATTRIBUTE.0.into(), MESOS_ATTRIBUTE.1.into())));
    (job.priority, job.retries) = (request.priority.unwrap_or(DEFAULT_PRIORITY), request.retries);
    job.race = request.race;
    job.shape.lasting = spec.kind.as_ref().is_some_and(|kind| kind.is_lasting);
    job.backoff = duration("backoff", &request.backoff)?.unwrap_or(Duration::from_secs(1));

    if let Some(url) = request.webhook.as_ref().filter(|url| !is_web_url(url)) {
        return Err(format!("webhook: \"{url}\" is not an http or https URL"));
    }
    let [cpus, mem, _] = job.shape.resources.amounts();
    let definition = Definition {
        command: spec.arguments,
        script: spec.script,
        kind: request.kind,
        spec: request.spec.map(|spec| shown(&spec)),
        out: spec.outputs.iter().map(|out| without_login(out)).collect(),
        inputs: request.include.iter().chain(&request.inputs).map(|input| without_login(input)).collect(),
        here: is_here,
        origin: terms.submitter.map(|submitter| Origin {
            account: submitter.account.clone(),
            folder: submitter.folder.clone(),
            umask: submitter.umask,
            ..request.origin.unwrap_or_default()
        }),
        race: spec.race,
        cpus,
        mem,
        gpus: request.gpus,
        retries: job.retries,
        timeout: spec.timeout.map(|timeout| timeout.as_secs_f64()),
        cwd: spec.cwd,
        local: request.local,
        image: request.image,
        constraints,
        env: spec.env.into_keys().collect(),
    };
    let hooks = (request.on_end.is_some() || request.webhook.is_some())
        .then_some(Hooks { command: request.on_end, webhook: request.webhook });
    Ok(NewJob {
        definition,
        key: request.key.map(|key| label("key", key)).transpose()?,
        fingerprint: fingerprint.unwrap_or_default(),
        after,
        files: request.files,
        hooks,
        reuse: request.reuse,
        ..job.into()
    })
}

fn spec(request: &JobRequest, is_here: bool, items: &Items, terms: Terms) -> Result<CommandSpec, String> {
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
    // An index is digits, which are safe anywhere.
    if kind.is_none() && request.script.is_none() && matches!(items, Items::List(_)) {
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
        true => Vec::new(),
        false => [paths("include", &request.include)?, paths("in", &request.inputs)?].concat(),
    };
    let names_file = |input: &String| !is_uri(input) && !has_placeholder(input);
    match (inputs.is_empty(), &request.cwd) {
        (false, Some(_)) => return Err("include and in fill a fresh folder, so they do not go with cwd".into()),
        (false, None) if request.files.is_empty() && request.after.is_empty() && inputs.iter().any(names_file) => {
            return Err("include and in choose from files, which is empty; upload them first".into());
        }
        (true, None) if is_here && terms.submitter.is_none() && kind.is_none() => {
            return Err("here: through the API, the job's folder must be named in cwd".into());
        }
        _ => {}
    }
    // A command's own server has nobody to keep files for that are where they are wanted already.
    let leaves_outputs = is_in_place && !terms.is_lasting && kind.is_none();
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
            is_lasting: kind.is_lasting,
            cpus,
            mebibytes,
            replaces: kind.replaces.iter().map(|pattern| pattern.to_string()).collect(),
            previews: kind.previews.filter(|_| terms.is_lasting).map(String::from),
        }),
    })
}

fn items(array: Option<Text>, list: Option<Vec<Text>>) -> Result<Items, String> {
    match (array, list) {
        (None, None) => Ok(Items::None),
        (Some(_), Some(_)) => Err("a job takes array or items, not both".into()),
        (Some(Text(range)), None) => parse_range(&range).map(|IndexRange { first, step, count, width }| Items::Range {
            first,
            step,
            count,
            width,
        }),
        (None, Some(list)) if list.is_empty() => Err("the list of items is empty".into()),
        (None, Some(list)) => list.iter().map(|Text(item)| passable("an item", item).map(|()| item)).collect(),
    }
}

fn resources(request: &JobRequest) -> Result<Resources, String> {
    let cpus = request.cpus.unwrap_or(DEFAULT_CPUS);
    let mem = request
        .mem
        .as_ref()
        .map_or(Ok(DEFAULT_MEBIBYTES), |Text(size)| parse_mebibytes(size))
        .map_err(|problem| format!("mem: {problem}"))?;
    match (cpus, mem) {
        (0.01..=1e6, 1.0..=1e12) => Ok(Resources::new(cpus, mem, request.gpus.into())),
        (0.01..=1e6, _) => Err(format!("mem: {mem} MiB is not from 1 to a million million")),
        _ => Err(format!("cpus: {cpus} is not from 0.01 to a million")),
    }
}

fn duration(field: &str, text: &Option<Text>) -> Result<Option<Duration>, String> {
    text.as_ref().map(|Text(text)| parse_duration(text).map_err(|problem| format!("{field}: {problem}"))).transpose()
}

pub fn label(field: &str, text: String) -> Result<String, String> {
    let is_fine = (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control);
    if is_fine { Ok(text) } else { Err(format!("{field}: it must be one line of 1 to {MAX_NAME_BYTES} bytes")) }
}

/// Whether a process can be given this text.
fn passable(what: &str, text: &str) -> Result<(), String> {
    match (text.contains('\0'), text.len() > MAX_TEXT_BYTES) {
        (true, _) => Err(format!("{what} contains a NUL byte")),
        (_, true) => Err(format!("{what} is too long: the limit is 128 KiB")),
        _ => Ok(()),
    }
}

fn is_web_url(text: &str) -> bool {
    text.parse::<hyper::Uri>()
        .is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some())
}

fn texts(map: BTreeMap<String, Text>) -> BTreeMap<String, String> {
    map.into_iter().map(|(key, Text(value))| (key, value)).collect()
}
