//! Checks submitted jobs, and turns them into what the store and the core take.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use anagrammer_proto::api::{DEFAULT_CPUS, DEFAULT_MEBIBYTES, Definition, JobRequest, Text};
use anagrammer_proto::command::{CommandSpec, KindSpec};
use anagrammer_proto::files::{FileEntry, inside, is_blob_name};
use anagrammer_proto::job::{ExecutorKind, Json};
use anagrammer_proto::kind::{self, KindInfo, SHIPPED_FOLDER};
use anagrammer_proto::location::{Location, is_uri};
use anagrammer_proto::placeholders::has_placeholder;
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use anagrammer_proto::units::{parse_duration, parse_mebibytes, parse_range};
use petgraph::graph::DiGraph;

use super::censor::{shown, without_login};
use crate::core::{DEFAULT_QUEUE, Items, Job};
use crate::hosts::LOCAL_ATTRIBUTE;
use crate::mesos::MESOS_ATTRIBUTE;
use crate::store::{After, Hooks, NewJob};

const DEFAULT_PRIORITY: i32 = 2;
const MAX_BATCH: usize = 100_000;
/// A spec goes through the Mesos master with every batch of members.
const MAX_SPEC_BYTES: usize = 1 << 20;
/// Linux's limit on one argument or variable.
const MAX_TEXT_BYTES: usize = (128 << 10) - 64;
const MAX_NAME_BYTES: usize = 200;

/// What a server adds to every job's spec.
#[derive(Clone, Copy)]
pub struct Terms {
    pub output_limit: Option<u64>,
    pub kinds: &'static [KindInfo],
    pub keeps_previews: bool,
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
    let prepared = (1..)
        .zip(requests)
        .zip(after)
        .map(|((number, request), after)| prepare(request, after, terms).map_err(in_batch(number, size)));
    prepared.collect()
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
    // The environment is left out, as a submitter's own differs from one shell to the next.
    let env = texts(std::mem::take(&mut request.env));
    let fingerprint = request.key.as_ref().map(|_| blake3::hash(Json::of(&request).text().as_bytes()).to_string());
    let items = items(request.array.take(), request.items.take())?;
    let spec = spec(&request, env, &items, terms)?;
    let json = Json::of(&spec);
    if json.text().len() > MAX_SPEC_BYTES {
        return Err(format!(
            "command, script, env and input together are over {} MiB; ship large data with include",
            MAX_SPEC_BYTES >> 20
        ));
    }
    let program = || {
        spec.arguments[0].rsplit('/').next().unwrap_or_default().chars().filter(|c| !c.is_control()).take(40).collect()
    };
    let name = request.name.clone().map(|name| label("name", name)).transpose()?;
    let name = name.unwrap_or_else(|| if spec.script.is_some() { "script".into() } else { program() });

    let mut job = Job::new(ExecutorKind::Generic, &name, resources(&request)?, json, items);
    let constraints = texts(request.constraints);
    job.shape.queue = label("queue", request.queue.unwrap_or(DEFAULT_QUEUE.into()))?.into();
    job.shape.constraints = constraints.clone();
    job.shape.constraints.extend(request.local.then(|| (LOCAL_ATTRIBUTE.0.into(), LOCAL_ATTRIBUTE.1.into())));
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
        inputs: Vec::new(),
        here: false,
        origin: None,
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
    let (key, files) = (
        request.key.map(|key| label("key", key)).transpose()?,
        request.files.into_iter().map(file).collect::<Result<_, _>>()?,
    );
    Ok(NewJob { job, definition, key, fingerprint: fingerprint.unwrap_or_default(), after, files, hooks })
}

fn spec(
    request: &JobRequest,
    env: BTreeMap<String, String>,
    items: &Items,
    terms: Terms,
) -> Result<CommandSpec, String> {
    let mut arguments: Vec<_> = request.command.iter().map(|argument| argument.0.clone()).collect();
    let kind = request.kind.as_ref().map(|name| kind::find(terms.kinds, name)).transpose()?;
    match &request.script {
        None if kind.is_some() => {}
        _ if request.spec.is_some() => return Err("a spec needs a kind".into()),
        Some(script) if script.trim().is_empty() => return Err("the script is empty".into()),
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
    for (name, value) in &env {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("env: \"{name}\" is not a variable's name"));
        }
        passable(&format!("the variable {name}"), value)?;
    }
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
    let inputs = [paths("include", &request.include)?, paths("in", &request.inputs)?].concat();
    match (inputs.is_empty(), &request.cwd) {
        (false, Some(_)) => return Err("include and in fill a fresh folder, so they do not go with cwd".into()),
        (false, None)
            if request.files.is_empty() && inputs.iter().any(|input| !is_uri(input) && !has_placeholder(input)) =>
        {
            return Err("include and in choose from files, which is empty; upload them first".into());
        }
        _ => {}
    }
    if request.race && request.outputs.iter().any(|output| is_uri(output)) {
        return Err("out: every member that succeeds would deliver to a URI, so a race takes only paths".into());
    }
    let has_shipped = kind.is_some() && request.files.iter().any(|file| file.path.starts_with(SHIPPED_FOLDER));
    let [cpus, mebibytes, _] = resources(request)?.amounts();
    let timeout = duration("timeout", &request.timeout)?;
    if timeout == Some(Duration::ZERO) {
        return Err("timeout: it must be above zero".into());
    }
    Ok(CommandSpec {
        arguments,
        // A shell would take a byte-order mark or a carriage return for part of a command.
        script: request.script.as_ref().map(|script| script.trim_start_matches('\u{feff}').replace("\r\n", "\n")),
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
        outputs: paths("out", &request.outputs)?,
        leaves_outputs: false,
        umask: None,
        output_limit: terms.output_limit.filter(|_| !request.whole_output),
        local: request.local,
        race: request.race,
        kind: kind.map(|kind| KindSpec {
            name: kind.name.into(),
            is_lasting: kind.is_lasting,
            cpus,
            mebibytes,
            replaces: kind.replaces.iter().map(|pattern| pattern.to_string()).collect(),
            previews: kind.previews.filter(|_| terms.keeps_previews).map(String::from),
        }),
    })
}

fn items(array: Option<Text>, list: Option<Vec<Text>>) -> Result<Items, String> {
    match (array, list) {
        (None, None) => Ok(Items::None),
        (Some(_), Some(_)) => Err("a job takes array or items, not both".into()),
        (Some(Text(range)), None) => {
            parse_range(&range).map(|(first, step, count)| Items::Range { first, step, count })
        }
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

fn file(entry: FileEntry) -> Result<FileEntry, String> {
    match entry.blob.as_ref().filter(|blob| !is_blob_name(blob)) {
        Some(blob) => Err(format!("files: \"{blob}\" is not a hash")),
        None => Ok(FileEntry { path: inside(&entry.path)?, ..entry }),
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
