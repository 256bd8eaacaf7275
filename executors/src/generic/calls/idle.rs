//! The interpreters that wait for their pools' next calls.

use std::sync::{Arc, Once, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anagrammer_proto::command::{CommandResult, CommandSpec};
use anagrammer_proto::job::JobId;
use anagrammer_proto::lease::LeaseId;
use parking_lot::Mutex;

use super::interpreter::Interpreter;
use crate::lease_loop::Work;

/// How many interpreters of other recipes stay when a new one starts.
const OTHERS_KEPT_PER_CPU: usize = 4;
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// For this long after an interpreter has failed to start, its pool's calls fail without another try.
const FAILURE_KEPT: Duration = Duration::from_secs(1);

/// All that an interpreter is made from. It serves any call with an equal recipe.
#[derive(Clone)]
pub struct Recipe {
    pool: JobId,
    spec: Arc<CommandSpec>,
    gpus: Vec<String>,
}

impl Recipe {
    pub fn new(work: &Work, spec: &Arc<CommandSpec>) -> Recipe {
        let pool = spec.calls.as_ref().map_or(work.member.job, |calls| calls.pool(work.member.job));
        Recipe { pool, spec: spec.clone(), gpus: work.gpus.clone() }
    }
}

impl PartialEq for Recipe {
    fn eq(&self, other: &Recipe) -> bool {
        fn ingredients(spec: &CommandSpec) -> impl PartialEq {
            let start = spec.calls.as_ref().map(|calls| &calls.start);
            (start, &spec.arguments, &spec.script, &spec.env, &spec.cwd, &spec.setup, &spec.inputs, spec.umask)
        }
        let is_same_spec =
            || Arc::ptr_eq(&self.spec, &other.spec) || ingredients(&self.spec) == ingredients(&other.spec);
        self.pool == other.pool && self.gpus == other.gpus && is_same_spec()
    }
}

struct Waiting {
    interpreter: Interpreter,
    recipe: Recipe,
    /// The lease of its last call.
    lease: LeaseId,
    until: Instant,
}

struct Failure {
    recipe: Recipe,
    result: CommandResult,
    at: Instant,
}

pub struct Idle {
    waiting: Arc<Mutex<Vec<Waiting>>>,
    last_failure: Mutex<Option<Failure>>,
    sweeper: Once,
}

impl Default for Idle {
    fn default() -> Idle {
        Idle { waiting: Arc::default(), last_failure: Mutex::default(), sweeper: Once::new() }
    }
}

impl Idle {
    /// The lease's own comes first, as its pages are in that processor's caches.
    pub fn take(&self, recipe: &Recipe, lease: LeaseId) -> Option<Interpreter> {
        let mut all = self.waiting.lock();
        let own = all.iter().position(|waiting| waiting.lease == lease && waiting.recipe == *recipe);
        if let Some(position) = own.or_else(|| all.iter().rposition(|waiting| waiting.recipe == *recipe)) {
            return Some(all.remove(position).interpreter);
        }
        // A new one is about to start, so those that have waited longest make way.
        let most = OTHERS_KEPT_PER_CPU * thread::available_parallelism().map_or(1, usize::from);
        let surplus = all.len().saturating_sub(most);
        let oldest = Vec::from_iter(all.drain(..surplus).map(|waiting| waiting.interpreter));
        drop(all);
        Interpreter::dismiss(oldest);
        None
    }

    pub fn put(&self, interpreter: Interpreter, recipe: Recipe, lease: LeaseId) {
        let limit = recipe.spec.calls.as_ref().map_or(Duration::ZERO, |calls| calls.idle_limit);
        self.waiting.lock().push(Waiting { interpreter, recipe, lease, until: Instant::now() + limit });
        self.sweeper.call_once(|| {
            let waiting = Arc::downgrade(&self.waiting);
            // Without the thread, they stay until the executor ends.
            _ = thread::Builder::new().spawn(move || sweep(&waiting));
        });
    }

    pub fn end_those_with(&self, gpus: &[String]) {
        if !gpus.is_empty() {
            end(&self.waiting, |waiting| waiting.recipe.gpus.iter().any(|gpu| gpus.contains(gpu)));
        }
    }

    pub fn end_all(&self) {
        end(&self.waiting, |_| true);
    }

    pub fn note_failure(&self, recipe: &Recipe, result: &CommandResult) {
        *self.last_failure.lock() =
            Some(Failure { recipe: recipe.clone(), result: result.clone(), at: Instant::now() });
    }

    /// The result of the call for which this recipe has just failed, if it has.
    pub fn recent_failure(&self, recipe: &Recipe) -> Option<CommandResult> {
        let last = self.last_failure.lock();
        let recent = last.as_ref().filter(|failure| failure.recipe == *recipe && failure.at.elapsed() < FAILURE_KEPT);
        recent.map(|failure| failure.result.clone())
    }
}

fn sweep(waiting: &Weak<Mutex<Vec<Waiting>>>) {
    while let Some(waiting) = waiting.upgrade() {
        let now = Instant::now();
        end(&waiting, |waiting| waiting.until <= now);
        drop(waiting);
        thread::sleep(SWEEP_INTERVAL);
    }
}

/// Returns once those that are chosen have gone.
fn end(waiting: &Mutex<Vec<Waiting>>, is_chosen: impl Fn(&Waiting) -> bool) {
    let chosen = Vec::from_iter(waiting.lock().extract_if(.., |waiting| is_chosen(waiting)));
    Interpreter::dismiss(chosen.into_iter().map(|waiting| waiting.interpreter).collect());
}
