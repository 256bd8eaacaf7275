//! Inputs on the web, whose content the server does not know.
//!
//! One counts as changed if a member that its reader needs has delivered to that URL, or to one above or below it,
//! since the earlier result began.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_spec::placeholders::Placeholders;

use crate::store::{Error, Reader, without_login};

/// When each URL was last delivered to.
type Deliveries = BTreeMap<String, Time>;

/// The check for one resumed job.
#[derive(Default)]
pub struct UrlCheck {
    /// By the members that made them.
    deliveries: HashMap<(JobId, Range<u32>), Deliveries>,
}

impl UrlCheck {
    /// The first of the member's inputs that has been renewed since `result` began.
    pub fn renewed(
        &mut self,
        reader: &Reader,
        member: Member,
        mut inputs: Vec<String>,
        result: &CommandResult,
    ) -> Result<Option<String>, Error> {
        inputs.retain(|input| is_on_the_web(input));
        let needs = if inputs.is_empty() { Vec::new() } else { reader.needs(member)? };
        for needed in needs {
            let key = (needed.job, needed.members.clone());
            if !self.deliveries.contains_key(&key) {
                let found = Self::read_deliveries(reader, needed.job, needed.members)?;
                self.deliveries.insert(key.clone(), found);
            }
            let mut later = self.deliveries[&key].iter().filter(|(_, ended)| **ended > result.started);
            let overlaps = |url: &String, target: &String| url.contains(target) || target.starts_with(url);
            if let Some(url) = later.find_map(|(target, _)| inputs.iter().find(|url| overlaps(url, target))) {
                return Ok(Some(without_login(url)));
            }
        }
        Ok(None)
    }

    /// When these members have delivered to each URL.
    fn read_deliveries(reader: &Reader, job: JobId, members: Range<u32>) -> Result<Deliveries, Error> {
        let spec = reader.spec(job)?;
        let mut deliveries = Deliveries::new();
        if !spec.outputs.iter().any(|output| is_uri(output)) {
            return Ok(deliveries);
        }
        let mut items = reader.item_reader(job)?;
        let mut endings = Vec::new();
        reader.each_result_of(job, members, |index, result| {
            endings.push((index, CommandResult::from_report(&result.report).ended));
        })?;
        for (index, ended) in endings {
            for target in Placeholders::of(&spec).expand_all(&spec.outputs, &items.get(index)?.unwrap_or_default()) {
                deliveries.entry(target).and_modify(|last: &mut Time| *last = ended.max(*last)).or_insert(ended);
            }
        }
        deliveries.retain(|target, _| is_on_the_web(target));
        Ok(deliveries)
    }
}

fn is_on_the_web(name: &str) -> bool {
    is_uri(name) && name.parse::<Location>().is_ok_and(|location| matches!(location.container(), Location::Web(_)))
}
