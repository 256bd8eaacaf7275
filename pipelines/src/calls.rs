//! What a copy and the hub say to each other. Every call is safe to repeat.

use serde::{Deserialize, Serialize};

/// A document in a queue.
#[derive(Clone, Serialize, Deserialize)]
pub struct Message {
    #[serde(with = "serde_bytes")]
    pub json: Vec<u8>,
    pub ticket: Ticket,
}

/// Identifies a message in the hub's queues and in its ledger.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ticket {
    pub key: u128,
    /// Whether the document stems from a file. It then has the same key if it comes again, so the ledger can keep it
    /// from being written twice. A message from a broker gets a new, random key each time.
    pub is_repeatable: bool,
}

impl Message {
    pub fn new(json: Vec<u8>) -> Message {
        Message { json, ticket: Ticket { key: rand::random(), is_repeatable: false } }
    }
}

/// A hash of all the parts together.
pub fn key_of(parts: &[&[u8]]) -> u128 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part);
    }
    let mut key = [0; 16];
    hasher.finalize_xof().fill(&mut key);
    u128::from_le_bytes(key)
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub documents: u64,
    pub dead_letters: u64,
}

impl Counts {
    /// The later of two reports from one session. Two threads of a copy report, and one may overtake the other.
    pub fn max(self, other: Counts) -> Counts {
        Counts {
            documents: self.documents.max(other.documents),
            dead_letters: self.dead_letters.max(other.dead_letters),
        }
    }
}

/// How a copy is doing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    /// A random number that tells this process from the copy's earlier ones.
    pub session: u64,
    /// Since this session began.
    pub counts: Counts,
    pub depth: Option<u64>,
    pub trouble: Option<String>,
    /// The [`Instructions::activity`] after which it looked for work and found none.
    pub idle_since: Option<u64>,
}

/// The hub's answer to a [`Report`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Instructions {
    pub may_work: bool,
    pub must_end: bool,
    /// Rises whenever a copy in the group has done something.
    pub activity: u64,
}

/// What a copy is told when it starts.
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    /// The hub's [`network_id`].
    pub network_id: String,
    /// Whether the hub prints for its copies. If not, each prints to its own log.
    pub hub_prints: bool,
    /// Whether the pipeline has worked before.
    pub has_begun: bool,
    /// Whether this copy takes the place of one that died.
    pub follows_crash: bool,
}

/// What consumers have made of one document.
#[derive(Serialize, Deserialize)]
pub struct Finished {
    pub ticket: Ticket,
    pub outputs: Vec<Output>,
}

impl Finished {
    pub fn dead_letter(&self) -> Option<&Output> {
        self.outputs.iter().find(|output| output.consumer.is_none())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Output {
    /// The consumer's position, or `None` for a dead letter.
    pub consumer: Option<usize>,
    /// For a consumer that writes a file for each document, its name. For a dead letter, what went wrong.
    pub name: String,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Gives a [`Welcome`].
    Hello,
    /// Gives [`Instructions`].
    Report(Report),
    /// Gives messages from a memory queue, or else from the folders. They are this copy's until its next such call.
    Take { topic: Option<String>, limit: usize, wait_millis: u64 },
    /// Gives how many wait there.
    Depth { topic: Option<String> },
    /// Adds to a memory queue, and waits a while. Gives whether all that this copy has added are finished.
    Offer { topic: String, messages: Option<Vec<Message>> },
    /// Names the document that this copy works on now, by its hash. Gives how many copies have died on it.
    Begin(Option<u128>),
    /// Has the hub write a batch's output. That also acknowledges the batch, if it came from the hub.
    Commit(Vec<Finished>),
}

/// The same for two processes only if loopback addresses mean the same to both.
pub fn network_id() -> String {
    let network = std::fs::read_link("/proc/self/ns/net").unwrap_or_default();
    format!("{} {}", std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(), network.display())
}
