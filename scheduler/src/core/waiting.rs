//! Why a job has not started.

use std::fmt;

use anagrammer_proto::job::JobId;
use anagrammer_proto::resources::Resources;

use super::Core;

#[derive(Clone, Debug, PartialEq)]
pub enum Waiting {
    NoOffers { wanted: Resources },
    TooLarge { wanted: Resources, most: Resources },
    Busy { wanted: Resources },
}

impl Core {
    /// `None` unless members of the job's shape are waiting for an offer.
    pub fn waiting(&self, job: JobId) -> Option<Waiting> {
        let line = self.jobs.get(&job).map(|job| job.line).filter(|line| self.blocked.contains(line))?;
        let wanted = self.lines[&line].shape.resources;
        Some(match self.agents.most() {
            None => Waiting::NoOffers { wanted },
            Some(_) if self.agents.any_fits(wanted) => Waiting::Busy { wanted },
            Some(most) => Waiting::TooLarge { wanted, most },
        })
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Waiting::NoOffers { wanted } => write!(f, "an offer of {wanted}; no agent has offered anything yet"),
            Waiting::TooLarge { wanted, most } => write!(f, "an offer of {wanted}; the most on offer has been {most}"),
            Waiting::Busy { wanted } => write!(f, "{wanted} to come free"),
        }
    }
}
