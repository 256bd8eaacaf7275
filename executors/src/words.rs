//! The finder and the definer.

use std::borrow::Cow;

use anagrammer_dictionary::{AnagramIndex, Definitions};
use anagrammer_proto::job::{ExecutorKind, Json, Outcome};
use anagrammer_proto::task::task_id;
use anagrammer_proto::words::{Anagrams, Definition, Find, NOT_A_WORD};

use crate::lease_loop::Work;
use crate::{Runner, Stop};

pub struct Finder(pub AnagramIndex);

impl Runner for Finder {
    fn run(&self, work: &Work, _: &Stop) -> anyhow::Result<Outcome> {
        let found = match work.spec.parse()? {
            Find::Exact => self.0.exact(&work.item),
            Find::Within => self.0.within(&work.item),
            Find::Step => self.0.step(&work.item),
        };
        Ok(Outcome::Succeeded(Json::of(&Anagrams {
            anagrams: found.into_iter().map(Cow::from).collect(),
            task_id: task_id(work.lease, ExecutorKind::Finder).into(),
            word: Cow::from(&work.item),
        })))
    }
}

pub struct Definer(pub Definitions);

impl Runner for Definer {
    fn run(&self, work: &Work, _: &Stop) -> anyhow::Result<Outcome> {
        Ok(Outcome::Succeeded(Json::of(&Definition {
            definition: self.0.define(&work.item).map_or(NOT_A_WORD.into(), Cow::from),
            task_id: task_id(work.lease, ExecutorKind::Definer).into(),
            word: Cow::from(&work.item),
        })))
    }
}
