//! The Mesos session, given events that a real master produces only by accident.

use std::time::Duration;

use anagrammer_proto::mesos::scheduler::{Event, event};
use anagrammer_proto::time::Time;
use anagrammer_scheduler::Keys;
use anagrammer_scheduler::mesos::{Framework, Output, Session};

#[test]
fn one_eviction_is_taken_for_our_own_doing_and_a_second_for_a_rival() {
    let (user, host, role, programs) = Default::default();
    let mut session = Session::new(Framework {
        user,
        host,
        role,
        principal: None,
        failover_timeout: Duration::MAX,
        programs,
        keys: Keys([0; 32]),
    });
    let mut evict = |seconds| {
        let error = Some(event::Error { message: "Framework failed over".into() });
        session.event(Event { error, ..Event::default() }, Time(0) + Duration::from_secs(seconds));
        std::iter::from_fn(|| session.poll()).last()
    };
    assert!(matches!(evict(0), Some(Output::Reconnect(_))));
    assert!(matches!(evict(3600), Some(Output::Reconnect(_))));
    assert!(matches!(evict(3601), Some(Output::Fatal(_))));
}
