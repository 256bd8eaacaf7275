//! When a job stops before all its members have run.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Stops a job once it has so many results of one sort. As text it is `N`, or `WHEN,WHAT=N` as in GNU parallel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    /// Which results count.
    pub on: Counted,
    /// How many it takes.
    pub count: u32,
    /// Whether the members that still run are stopped too. Otherwise they finish.
    pub stops_running: bool,
}

/// The results that a [`Halt`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Counted {
    /// Failures.
    Fail,
    /// Successes.
    Success,
    /// Both.
    Done,
}

impl FromStr for Halt {
    type Err = String;

    fn from_str(text: &str) -> Result<Halt, String> {
        let mistake = || format!("\"{text}\" is neither a number of failures from 1, nor a rule such as now,fail=1");
        let (when, rule) = text.trim().split_once(',').unwrap_or(("soon", text.trim()));
        let (what, count) = rule.split_once('=').unwrap_or(("fail", rule));
        let stops_running = match when {
            "now" => true,
            "soon" => false,
            _ => return Err(mistake()),
        };
        let on = match what {
            "fail" => Counted::Fail,
            "success" => Counted::Success,
            "done" => Counted::Done,
            _ => return Err(mistake()),
        };
        let count = count.parse().ok().filter(|count| *count > 0).ok_or_else(mistake)?;
        Ok(Halt { on, count, stops_running })
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.stops_running { "now," } else { "soon," })?;
        self.on.serialize(&mut *f)?;
        write!(f, "={}", self.count)
    }
}

#[test]
fn a_halt_is_read_as_it_is_written() {
    assert_eq!("3".parse::<Halt>().unwrap().to_string(), "soon,fail=3");
    assert_eq!("now,success=1".parse::<Halt>().unwrap().to_string(), "now,success=1");
    for text in ["0", "-1", "", "now", "later,fail=1", "now,fail=50%", "now,lost=1"] {
        assert!(text.parse::<Halt>().is_err(), "{text}");
    }
}
