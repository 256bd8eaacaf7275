//! Checks submitted jobs, and turns them into what the store and the core take.

use std::collections::HashMap;
use std::time::Duration;

use anagrammer_proto::api::{Definition, JobRequest, Origin, Submitter, Text};
use anagrammer_proto::job::{ExecutorKind, Json};
use anagrammer_spec::kind::KindInfo;
use petgraph::graph::DiGraph;

use super::fields::{duration, is_web_url, items, label, resources, texts};
use super::placement::{self, Setup};
use super::redact::{shown, without_login};
use super::spec::{check_size, checked_environment, spec};
use crate::core::{DEFAULT_QUEUE, Job, LOCAL_ATTRIBUTE, SHARED_FOLDERS_ATTRIBUTE};
use crate::mesos::MESOS_ATTRIBUTE;
use crate::store::{After, Hooks, NewJob};

const DEFAULT_PRIORITY: i32 = 2;
const MAX_BATCH: usize = 100_000;

/// What a server adds to every job's spec.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub output_limit: Option<u64>,
    pub kinds: &'static [KindInfo],
    /// False for a command's own server.
    pub is_persistent: bool,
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
    if terms.is_persistent && !request.reuse.is_empty() {
        return Err("reuse: only `run --resume` reuses results".into());
    }
    let program = || {
        spec.arguments[0].rsplit('/').next().unwrap_or_default().chars().filter(|c| !c.is_control()).take(40).collect()
    };
    let name = request.name.clone().map(|name| label("name", name)).transpose()?;
    let is_reference = |name: &&String| name.eq_ignore_ascii_case("last") || name.bytes().all(|b| b.is_ascii_digit());
    // Jobs through the API may have such names. `name=` before one reaches it.
    if let Some(name) = name
        .as_ref()
        .filter(is_reference)
        .filter(|_| terms.is_persistent && terms.submitter.is_some() && spec.kind.is_none())
    {
        return Err(format!("name: \"{name}\" would be taken for an id or for the newest job; choose another"));
    }
    let name = name.unwrap_or_else(|| if spec.script.is_some() { "script".into() } else { program() });

    let mut job = Job::new(ExecutorKind::Generic, &name, resources(&request)?, json, items);
    let constraints = texts(request.constraints);
    job.request.queue = label("queue", request.queue.unwrap_or(DEFAULT_QUEUE.into()))?.into();
    job.request.constraints = constraints.clone();
    job.request.constraints.extend(request.local.then(|| (LOCAL_ATTRIBUTE.0.into(), LOCAL_ATTRIBUTE.1.into())));
    // Whoever writes `here` vouches for every host.
    if is_here && !request.here && !request.local {
        job.request.constraints.insert(SHARED_FOLDERS_ATTRIBUTE.0.into(), SHARED_FOLDERS_ATTRIBUTE.1.into());
    }
    job.request.image = request.image.clone().map(|image| label("image", image)).transpose()?.map(Into::into);
    job.request
        .constraints
        .extend(request.image.as_ref().map(|_| (MESOS_ATTRIBUTE.0.into(), MESOS_ATTRIBUTE.1.into())));
    (job.priority, job.retries) = (request.priority.unwrap_or(DEFAULT_PRIORITY), request.retries);
    job.race = request.race;
    job.request.is_service = spec.kind.as_ref().is_some_and(|kind| kind.is_service);
    job.backoff = duration("backoff", &request.backoff)?.unwrap_or(Duration::from_secs(1));

    if let Some(url) = request.webhook.as_ref().filter(|url| !is_web_url(url)) {
        return Err(format!("webhook: \"{url}\" is not an http or https URL"));
    }
    let [cpus, mem, _] = job.request.resources.amounts();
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
