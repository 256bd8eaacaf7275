//! `anagrammer schedules`.

use anagrammer_client::{ScheduleView, TickView};
use anagrammer_unix::say;

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::{print_list, printable};

/// List the schedules, show their latest ticks, or pause, resume or remove them
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("change").args(["pause", "resume", "remove"]).requires("schedules")))]
pub struct Arguments {
    /// Ids such as s1, or names [default: list all]
    #[arg(value_name = "ID")]
    schedules: Vec<String>,
    /// Let its ticks pass; jobs that it has submitted go on
    #[arg(long)]
    pause: bool,
    /// Undo --pause
    #[arg(long)]
    resume: bool,
    /// Remove it; jobs that it has submitted go on
    #[arg(long)]
    remove: bool,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { schedules, pause, resume, remove, json, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    if schedules.is_empty() {
        return print_schedules(&client.schedules()?, json);
    }
    // All are found first, so that a mistyped one leaves the others untouched.
    let mut found = schedules.iter().map(|name| client.find_schedule(name)).collect::<Result<Vec<_>, _>>()?;
    if remove {
        for schedule in &found {
            client.remove_schedule(&schedule.id)?;
            say!("Removed the schedule {} ({}).", schedule.id, printable(&schedule.name));
        }
        return if json { print_schedules(&found, json) } else { Ok(()) };
    }
    if pause || resume {
        found = found.iter().map(|schedule| client.pause_schedule(&schedule.id, pause)).collect::<Result<_, _>>()?;
    }
    if pause || resume || json {
        return print_schedules(&found, json);
    }
    for schedule in found {
        print_schedules(std::slice::from_ref(&schedule), false)?;
        if !schedule.ticks.is_empty() {
            print_list(&schedule.ticks, false, ["DUE", "TICK", "JOBS", "STATE", "NOTE"], tick_row)?;
        }
    }
    Ok(())
}

fn print_schedules(schedules: &[ScheduleView], json: bool) -> Result<(), Failure> {
    Ok(print_list(schedules, json, ["ID", "NAME", "OWNER", "WHEN", "STATE", "NEXT", "LAST TICK"], row)?)
}

fn row(schedule: &ScheduleView) -> [String; 7] {
    let ScheduleView { id, name, owner, timing, paused, next, ticks } = schedule;
    let when = match &timing.cron {
        Some(cron) => format!("{cron} {}", timing.timezone.as_deref().unwrap_or_default()),
        None => "once".into(),
    };
    let state = match (next, paused) {
        (None, _) => "done",
        (Some(_), true) => "paused",
        (Some(_), false) => "active",
    };
    let next = next.clone().filter(|_| !paused).unwrap_or("-".into());
    let last = ticks.first().map_or("-".into(), |tick| match tick.state {
        Some(state) => format!("{}, {state}", tick.outcome),
        None => tick.outcome.to_string(),
    });
    [id.clone(), name.clone(), owner.clone(), when, state.into(), next, last]
}

fn tick_row(TickView { due, outcome, reason, jobs, state }: &TickView) -> [String; 5] {
    let jobs = match jobs[..] {
        [] => "-".into(),
        [only] => only.to_string(),
        [first, .., last] => format!("{first}-{last}"),
    };
    let state = state.map_or("-".into(), |state| state.to_string());
    [due.clone(), outcome.to_string(), jobs, state, reason.clone().unwrap_or_default()]
}
