//! The Mesos session, given events that a real master produces only by accident.

use std::time::Duration;

use anagrammer_proto::mesos::scheduler::{Event, call, event};
use anagrammer_proto::mesos::{AgentId, Offer};
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::{self, Command};
use anagrammer_scheduler::mesos::{Framework, Output, Session};

use crate::cluster_model::{Model, SLOTS};

#[test]
fn one_eviction_is_taken_for_our_own_doing_and_a_second_for_a_rival() {
    let mut session = Session::new(Framework::default());
    let mut evict = |seconds| {
        let error = Some(event::Error { message: "Framework failed over".into() });
        session.event(Event { error, ..Event::default() }, Time(0) + Duration::from_secs(seconds));
        std::iter::from_fn(|| session.poll(Time(0))).last()
    };
    assert!(matches!(evict(0), Some(Output::Reconnect(_))));
    assert!(matches!(evict(3600), Some(Output::Reconnect(_))));
    assert!(matches!(evict(3601), Some(Output::Fatal(_))));
}

#[test]
fn an_offer_of_no_use_is_refused_until_the_core_wants_offers_again() {
    let mut session = Session::new(Framework::default());
    let now = Time(0) + Duration::from_secs(1);
    session.event(Event { subscribed: Some(event::Subscribed::default()), ..Event::default() }, now);
    session.set_route(&AgentId::default(), String::new());
    session.command(Command::Revive, now);
    let offers = Some(event::Offers { offers: vec![Offer::default()] });
    session.event(Event { offers, ..Event::default() }, now);
    let agent = core::AgentId { source: core::Source::Mesos, name: "".into() };
    session.command(Command::Answer { agent, offer: String::new(), launches: Vec::new() }, now);
    session.tick(now);
    let calls = Vec::from_iter(std::iter::from_fn(|| session.poll(now)).filter_map(|output| match output {
        Output::Call(call) => Some(call),
        _ => None,
    }));
    assert_eq!(Vec::from_iter(calls.iter().map(|call| call.r#type())), [call::Type::Decline, call::Type::Revive]);
    assert!(calls[0].decline.as_ref().unwrap().filters.unwrap().refuse_seconds() >= 5.0);
}

#[test]
fn a_large_cluster_is_kept_busy_within_the_limit_on_calls() {
    let figures = Model::new(3000, 300, 1000).run_until(300_000, |_| {});
    assert!(
        (1000..=2000).contains(&figures.most_calls_in_a_second) && figures.calls < 100_000,
        "{} calls",
        figures.calls
    );
    assert!(figures.seconds < 2 * 300_000 / (3000 * SLOTS) && figures.placed < 310_000, "{} s", figures.seconds);
}
