//! How large a pilot to ask for, and what the answers so far have shown of that.
//!
//! Nobody tells us how large the nodes are. So a request begins at a modest size, and is halved until it is granted.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;

/// A pilot has room for as many members as fit in this, or for one. Small requests find gaps in a busy cluster.
const LARGEST: Resources = Resources::new(16.0, 1e12, 4.0);
/// What has been learned is forgotten after this long, as clusters and quotas change.
const MEMORY: Duration = Duration::from_secs(600);

/// What is known of the pilots for members of one size.
struct Shape {
    /// The most members that one pilot may have room for.
    most_members: u64,
    /// What pilots have had whatever was asked, as when the user's options fix their size.
    fixed_size: Option<Resources>,
    /// Why not even one member can have a pilot.
    obstacle: Option<String>,
    forget_at: Time,
}

/// By what each member asks for.
#[derive(Default)]
pub struct Shapes(BTreeMap<[u64; 3], Shape>);

impl Shapes {
    fn get(&self, each: Resources) -> Option<&Shape> {
        self.0.get(&each.thousandths())
    }

    fn learn(&mut self, each: Resources, now: Time) -> &mut Shape {
        let new = Shape { most_members: u64::MAX, fixed_size: None, obstacle: None, forget_at: now + MEMORY };
        self.0.entry(each.thousandths()).or_insert(new)
    }

    pub fn forget_old(&mut self, now: Time) {
        self.0.retain(|_, shape| shape.forget_at > now);
    }

    /// How many of so many members the next pilot should have room for.
    pub fn members_per_pilot(&self, each: Resources, members: u64) -> u64 {
        let most = self.get(each).map_or(u64::MAX, |shape| shape.most_members);
        members.min(most).min(each.count_in(LARGEST)).max(1)
    }

    /// What a pilot will have that was asked for so many members.
    pub fn expected_size(&self, each: Resources, members: u64) -> Resources {
        self.get(each).and_then(|shape| shape.fixed_size).unwrap_or(each.times(members))
    }

    pub fn obstacle(&self, each: Resources) -> Option<&str> {
        self.get(each)?.obstacle.as_deref()
    }

    /// A pilot for so many members was refused. The next is for the power of two below that, if there is one.
    pub fn shrink(&mut self, each: Resources, members: u64, reason: String, now: Time) {
        if members <= 1 {
            return self.block(each, reason, now);
        }
        let shape = self.learn(each, now);
        shape.most_members = shape.most_members.min(members.next_power_of_two() / 2);
    }

    pub fn block(&mut self, each: Resources, reason: String, now: Time) {
        self.learn(each, now).obstacle = Some(reason);
    }

    /// A pilot that was asked for so many members has come with this size.
    pub fn note_granted(&mut self, each: Resources, members: u64, size: Resources, now: Time) {
        let [asked_cpus, ..] = each.times(members).amounts();
        let [cpus, ..] = size.amounts();
        if cpus != asked_cpus.ceil() || each.count_in(size) < members {
            self.learn(each, now).fixed_size = Some(size);
        }
    }
}
