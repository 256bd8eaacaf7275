//! Executors' tokens. Each is derived from a secret and the executor's id, so none needs storing.

use anagrammer_proto::job::JobId;
use anagrammer_proto::lease::{Contact, ExecutorId, Order};
use anagrammer_proto::stream::Envelope;

/// The secret that executors' tokens are made from.
#[derive(Clone, Copy)]
pub struct Keys(pub [u8; 32]);

impl Keys {
    /// A new secret.
    pub fn random() -> Keys {
        Keys(rand::random())
    }

    /// What an executor needs to call the scheduler at `url`.
    pub fn contact(&self, executor: ExecutorId, url: &str) -> Contact {
        Contact { url: url.into(), token: format!("{}.{}", executor.0, self.signature(executor)), takes_stream: false }
    }

    /// Fills in what the core leaves to the source: where the scheduler is now.
    pub fn sign_orders(&self, orders: &mut Envelope<Order>, executor: ExecutorId, url: &str) {
        if let Some(Order::Hello(contact)) = orders.items.first_mut() {
            *contact = Some(self.contact(executor, url));
        }
    }

    /// The executor whose token this is, if it is genuine.
    pub fn verify(&self, token: &str) -> Option<ExecutorId> {
        let (id, signature) = token.split_once('.')?;
        let executor = ExecutorId(id.parse().ok()?);
        // Hashes compare in constant time.
        (signature.parse::<blake3::Hash>().ok()? == self.signature(executor)).then_some(executor)
    }

    /// What lets the job's executors read a content that another job has made.
    pub fn ticket(&self, job: JobId, blob: &str) -> blake3::Hash {
        blake3::keyed_hash(&self.0, format!("ticket {job} {blob}").as_bytes())
    }

    fn signature(&self, executor: ExecutorId) -> blake3::Hash {
        blake3::keyed_hash(&self.0, &executor.0.to_le_bytes())
    }
}
