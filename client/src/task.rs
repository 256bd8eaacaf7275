//! Runs a Rust value's method as a job. The job is this very program, shipped and started again.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

use anagrammer_proto::api::{JobRequest, State};
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::{JobId, Json};
use anagrammer_unix::{os_text, say};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::placement::included_as;
use crate::{Client, Error};

const TASK_VARIABLE: &str = "ANAGRAMMER_TASK";

/// Any error that a task may fail with.
pub type TaskError = Box<dyn std::error::Error>;

/// Work that travels as JSON. Call [`serve_task`] for each such type at the top of `main`.
pub trait Task: Serialize + DeserializeOwned {
    /// What [`Self::process`] returns, and [`Pending::wait`] gives the submitter.
    type Output: Serialize + DeserializeOwned;

    /// Files and folders that [`Self::process`] needs. A relative path is the same there as here.
    fn includes(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Runs wherever the job lands. An error fails the job.
    fn process(self) -> Result<Self::Output, TaskError>;
}

/// If this process was started as a job for a `T`, does that job and exits. Otherwise it returns at once.
pub fn serve_task<T: Task>() {
    if !is_job_for::<T>() {
        return;
    }
    if let Err(error) = run_task::<T>() {
        say!("{error}");
        std::process::exit(1);
    }
    std::process::exit(0);
}

fn is_job_for<T>() -> bool {
    std::env::var(TASK_VARIABLE).is_ok_and(|name| name == std::any::type_name::<T>())
}

fn run_task<T: Task>() -> Result<(), TaskError> {
    let [task]: [T; 1] = serde_json::from_reader(std::io::stdin().lock())?;
    let output = task.process()?;
    let result_file = std::env::var_os("ANAGRAMMER_RESULT").ok_or("this process is not a job")?;
    Ok(std::fs::write(result_file, serde_json::to_vec(&output)?)?)
}

/// A task that has been submitted. It runs whether or not anyone waits for it.
pub struct Pending<'a, T> {
    /// The id of the task's job.
    pub id: JobId,
    client: &'a Client,
    task: PhantomData<T>,
}

impl Client {
    /// Submits a task as a job with the default resources.
    pub fn submit_task<T: Task>(&self, task: &T) -> Result<Pending<'_, T>, Error> {
        self.submit_task_as(task, JobRequest::default())
    }

    /// Submits a task. `job` sets resources, retries and the like. Its command and input are replaced.
    pub fn submit_task_as<T: Task>(&self, task: &T, mut job: JobRequest) -> Result<Pending<'_, T>, Error> {
        let name = std::any::type_name::<T>();
        // Without this, a program that forgot `serve_task` would submit itself for ever.
        if is_job_for::<T>() {
            return Err(Error::Invalid(format!(
                "this process is a job for {name}; call serve_task at the top of main"
            )));
        }
        let program = os_text::encode(std::env::current_exe()?);
        job.command = vec![format!("./{}", included_as(&program, &anagrammer_unix::folders::current()?)).into()];
        job.include.extend(task.includes().iter().map(os_text::encode).chain([program]));
        // In a list, as a unit struct is null, which would mean no input.
        let input = serde_json::to_vec(&[task]).and_then(|json| Json::from_bytes(&json));
        job.input = Some(input.map_err(std::io::Error::from)?);
        job.env.insert(TASK_VARIABLE.into(), name.into());
        Ok(Pending { id: self.submit(vec![job])?[0], client: self, task: PhantomData })
    }
}

impl<T: Task> Pending<'_, T> {
    /// Blocks until the task is over, also across a restart of the server.
    pub fn wait(self) -> Result<T::Output, Error> {
        let Pending { id, client, .. } = self;
        let detail = client.wait(id, Duration::from_secs(60), |_| Ok::<_, Error>(()))?;
        if detail.job.state == State::Succeeded {
            let json = detail.value.as_ref().map_or("null", Json::text);
            return Ok(serde_json::from_str(json).map_err(std::io::Error::from)?);
        }
        let mut message = format!("job {id} {}", detail.job.state);
        if let Some(attempt) = detail.members.first().and_then(|member| member.attempts.last()) {
            let mut stderr = Vec::new();
            client.copy_output(id, 0, attempt, Channel::Stderr, &mut stderr)?;
            message += &format!(" ({}): {}", attempt.ending, String::from_utf8_lossy(&stderr).trim());
        }
        Err(Error::Unsuccessful(message))
    }
}
