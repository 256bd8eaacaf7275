//! Plans a workflow, which is a list of ordinary jobs: its *steps*.
//!
//! Planning happens once, where the files are, and changes nothing on disk. It writes what it finds into the requests,
//! so the scheduler knows only members and links:
//!
//! 1. `each` turns patterns into items, and so learns every step's outputs.
//! 2. `needs` finds who makes each member's inputs, and `after_each` who has its item.
//! 3. `order` refuses cycles.
//! 4. `stale` lists what earlier runs have left, and no member makes any more.

#![warn(missing_docs)]

mod after_each;
mod disk;
mod each;
pub mod graph;
mod links;
mod needs;
mod order;
mod outputs;
mod stale;
mod step;

use std::collections::BTreeSet;
use std::path::Path;

use anagrammer_proto::api::{JobRequest, JobView, Text};
use anagrammer_proto::files::FileEntry;
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::items::Items;
use anagrammer_spec::kind::KindInfo;
use anagrammer_spec::pattern::plain;
use anagrammer_transfer::written::Written;
use anagrammer_unix::os_text;

pub use self::each::NO_MATCH;
use self::needs::Needs;
use self::order::Order;
use self::outputs::Outputs;
use self::step::Step;

/// A step with more members than this is not looked at one by one. Others wait for all of it.
pub const MAX_LISTED_MEMBERS: u32 = 2_000_000;

/// All that a plan depends on, beside the requests.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Where relative paths start. Without it, a job's source files are those in its `cwd` or its `files`.
    pub folder: Option<&'a Path>,
    /// What earlier runs of the workflow have written.
    pub written: &'a Written,
    /// The kinds of job whose inputs can be told from their specs.
    pub kinds: &'a [KindInfo],
    /// Looks up a job that is not among the requests. It gives `None` if there is no server to ask.
    pub find_job: &'a dyn Fn(&str) -> Result<Option<StoredJob>, String>,
}

/// A job that a server has already.
pub struct StoredJob {
    /// The job.
    pub view: JobView,
    /// Its members' items. They may be left out if there are more than [`MAX_LISTED_MEMBERS`].
    pub items: Option<Items>,
}

/// What a plan says of the files on disk, by their paths from the workflow's folder.
#[derive(Debug, Default)]
pub struct Plan {
    /// Earlier runs wrote these, and no member makes them any more.
    pub stale: Vec<String>,
    /// Earlier runs wrote these under a wildcard or a folder in `out`. Only running can tell whether they are made again.
    pub in_doubt: Vec<String>,
    /// Earlier runs wrote these, somebody has changed them since, and a member is going to replace them.
    pub edited: Vec<String>,
    /// No earlier run is known, but these sources are named like a step's outputs. The folder may be a copy.
    pub lookalikes: Vec<String>,
    /// For each job: the user's own files, which a member reads and may also write.
    pub rewritten: Vec<BTreeSet<String>>,
}

/// The steps of one workflow, and what is known of them so far.
struct Planner<'a> {
    /// The requests, and then the stored jobs that they name.
    steps: Vec<Step<'a>>,
    order: Order,
    outputs: Outputs,
    /// The keys of the files that earlier runs wrote. They are no sources.
    former: BTreeSet<String>,
}

/// Whether any of the jobs could have edges or patterns. If not, planning would leave them as they are.
pub fn needs_planning(jobs: &[JobRequest]) -> bool {
    let have_outputs = jobs.len() > 1 && jobs.iter().any(|job| !job.outputs.is_empty());
    let needs_it = |job: &JobRequest| {
        let is_kind_in_file = job.kind.is_some() && job.workflow.is_some() && have_outputs;
        let has_inputs = !job.inputs.is_empty() || !job.include.is_empty() || is_kind_in_file;
        let may_have_makers = have_outputs || !job.after.is_empty() || !job.after_any.is_empty();
        let has_patterns = !job.each.is_empty() || job.inputs.iter().any(|input| is_pattern(input));
        has_patterns || !job.after_each.is_empty() || (has_inputs && may_have_makers)
    };
    jobs.iter().all(|job| job.sources.is_none()) && jobs.iter().any(needs_it)
}

/// Replaces the jobs' `each` and `after_each` by `items`, `fed_by` and `links`, and lists their `sources`.
///
/// It refuses a cycle, a needed file that two members make, an input that neither exists nor is made, and an `each` that
/// matches nothing.
pub fn plan(jobs: &mut [JobRequest], context: Context) -> Result<Plan, String> {
    let steps = step::read_all(jobs, context)?;
    let order = Order::new(&steps)?;
    let former = context.written.paths().map(String::from).collect();
    let mut planner = Planner { steps, order, outputs: Outputs::default(), former };
    for (index, step) in planner.steps.iter().enumerate().filter(|(_, step)| step.each.is_empty()) {
        planner.outputs.add(index, step);
    }
    planner.expand_each(jobs)?;
    if planner.adopt_edited_files(context.written) {
        planner.expand_each(jobs)?;
    }
    planner.check_each()?;

    let needs = jobs.iter().enumerate().map(|(index, job)| Needs::of(&planner, index, job));
    let mut needs = needs.collect::<Result<Vec<_>, _>>()?;
    planner.break_cycles(&mut needs)?;
    let mut plan = planner.sort_former_files();
    for (job, mut needs) in jobs.iter_mut().zip(needs) {
        plan.rewritten.push(std::mem::take(&mut needs.rewritten));
        needs.write_into(job, &planner);
        if job.kind.is_some() {
            wait_for_whole_jobs(job);
        }
    }
    plan.edited = planner.edited_outputs(jobs, &plan.in_doubt, context.written);
    if planner.former.is_empty() {
        plan.lookalikes = planner.lookalikes(jobs);
    }
    if jobs.len() > 1 && jobs.iter().any(|job| !job.links.is_empty()) {
        jobs.iter_mut().for_each(|job| _ = job.workflow.get_or_insert_default());
    }
    Ok(plan)
}

/// For a planned job that runs in this folder: puts the names that its patterns choose from into its `files`.
pub fn list_sources_in_place(job: &mut JobRequest, folder: &Path) {
    let wants_folders = job.inputs.iter().any(|input| input.ends_with('/'));
    let entry = |name: &String| {
        let is_folder = wants_folders && folder.join(os_text::decode(name)).is_dir();
        FileEntry { path: plain(name) + if is_folder { "/" } else { "" }, ..FileEntry::default() }
    };
    if job.inputs.iter().any(|input| is_pattern(input)) {
        job.files.extend(job.sources.iter().flatten().map(entry));
    }
}

/// Makes a planned job wait for all of each job that it needs a part of, as its files are then copied only once.
pub fn wait_for_whole_jobs(job: &mut JobRequest) {
    for (reference, links) in &mut job.links {
        let reference = Text::from(reference);
        if !std::mem::take(links).is_empty() && !job.after.contains(&reference) && !job.after_any.contains(&reference) {
            job.after.push(reference);
        }
    }
}
