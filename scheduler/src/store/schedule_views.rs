//! Schedules as the API shows them. What they submit is never shown, as it may hold secrets.

use anagrammer_proto::api::{ScheduleView, State, TickView, Timing};
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use anagrammer_spec::calendar::Calendar;

use super::schedules::TICKS_KEPT;
use super::sql::{Sql, from_json, from_name};
use super::{Error, Reader};

impl Reader {
    /// The number of the schedule that an id or a name means. The id's `s` may be left out.
    pub fn find_schedule(&self, reference: &str) -> Result<u64, Error> {
        let number = reference.strip_prefix('s').unwrap_or(reference).parse::<u32>().ok();
        let found = match number {
            Some(number) => self.db.all("SELECT id FROM schedules WHERE id = ?", [number], |row| row.get(0))?,
            None => self.db.all("SELECT id FROM schedules WHERE name = ? LIMIT 2", [reference], |row| row.get(0))?,
        };
        match found[..] {
            [id] => Ok(id),
            [] => Err(Error::Unknown(format!("there is no schedule \"{reference}\""))),
            _ => Err(Error::Conflict(format!("several schedules are named \"{reference}\"; give an id"))),
        }
    }

    /// Every schedule, oldest first, each with its newest tick.
    pub fn schedules(&self) -> Result<Vec<ScheduleView>, Error> {
        let ids = self.db.all("SELECT id FROM schedules ORDER BY id", [], |row| row.get(0))?;
        ids.into_iter().map(|id| self.schedule_with(id, 1)).collect()
    }

    /// A schedule with all the ticks that are remembered.
    pub fn schedule(&self, id: u64) -> Result<ScheduleView, Error> {
        self.schedule_with(id, TICKS_KEPT)
    }

    fn schedule_with(&self, id: u64, most_ticks: u32) -> Result<ScheduleView, Error> {
        let view =
            self.db.one("SELECT name, owner, timing, paused, next FROM schedules WHERE id = ?", [id], |row| {
                let timing: Timing = from_json(row, 2)?;
                let calendar = Calendar::of(&timing).ok();
                let format =
                    |time: Time| calendar.as_ref().map_or_else(|| time.rfc3339(), |calendar| calendar.format(time));
                Ok(ScheduleView {
                    id: format!("s{id}"),
                    name: row.get(0)?,
                    owner: row.get(1)?,
                    paused: row.get(3)?,
                    next: row.get::<_, Option<u64>>(4)?.map(Time).map(format),
                    ticks: self.ticks(id, most_ticks, format)?,
                    timing,
                })
            })?;
        view.ok_or_else(|| Error::Unknown(format!("there is no schedule s{id}")))
    }

    fn ticks(&self, schedule: u64, most: u32, format: impl Fn(Time) -> String) -> rusqlite::Result<Vec<TickView>> {
        let sql =
            "SELECT due, outcome, reason, first_job, last_job FROM ticks WHERE schedule = ? ORDER BY id DESC LIMIT ?";
        self.db.all(sql, (schedule, most), |row| {
            let ids = row.get::<_, Option<u64>>(3)?.zip(row.get::<_, Option<u64>>(4)?);
            let jobs = Vec::from_iter(ids.into_iter().flat_map(|(first, last)| first..=last).map(JobId));
            Ok(TickView {
                due: format(Time(row.get(0)?)),
                outcome: from_name(row, 1)?,
                reason: row.get(2)?,
                state: self.state_of_all(&jobs),
                jobs,
            })
        })
    }

    /// The state that says most of these jobs. Those that have been removed do not count.
    fn state_of_all(&self, jobs: &[JobId]) -> Option<State> {
        use State::{Cancelled, Failed, Queued, Running, Skipped, Succeeded};
        let states = Vec::from_iter(jobs.iter().filter_map(|job| self.state(*job).ok()));
        [Running, Queued, Failed, Cancelled, Skipped, Succeeded].into_iter().find(|state| states.contains(state))
    }
}
