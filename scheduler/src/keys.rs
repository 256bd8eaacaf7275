//! The server's TLS key and its executors' tokens. All are derived from one secret, so nothing else needs storing.

use anagrammer_http::endpoint::is_encrypted;
use anagrammer_http::tls::{ServerKey, split_token};
use anagrammer_proto::job::JobId;
use anagrammer_proto::lease::{Contact, ExecutorId, Order};
use anagrammer_proto::stream::Envelope;

/// The secret that the TLS key and executors' tokens are made from.
#[derive(Clone, Copy)]
pub struct Keys(pub [u8; 32]);

impl Keys {
    /// A new secret.
    pub fn random() -> Keys {
        Keys(rand::random())
    }

    /// What the server shows over TLS. It stays the same when the server gets another token.
    pub fn server_key(&self) -> ServerKey {
        ServerKey(blake3::derive_key("anagrammer TLS key", &self.0))
    }

    /// The token of the workers that the server starts itself. It changes when the server's `own` does.
    pub fn pilot_token(&self, own: &str) -> String {
        let secret = blake3::keyed_hash(&self.0, format!("pilot {own}").as_bytes());
        self.server_key().token(&format!("pilot-{secret}"))
    }

    /// A name for the server that gives nothing away.
    pub fn server_name(&self) -> String {
        blake3::keyed_hash(&self.0, b"name of the server").to_hex()[..16].into()
    }

    /// What an executor needs to call the scheduler at `url`.
    pub fn contact(&self, executor: ExecutorId, url: &str) -> Contact {
        let secret = format!("{}.{}", executor.0, self.signature(executor));
        let token = if is_encrypted(url) { self.server_key().token(&secret) } else { secret };
        Contact { url: url.into(), token, takes_stream: false }
    }

    /// Fills in what the core leaves to the source: where the scheduler is now.
    pub fn sign_orders(&self, orders: &mut Envelope<Order>, executor: ExecutorId, url: &str) {
        if let Some(Order::Hello(contact)) = orders.items.first_mut() {
            *contact = Some(self.contact(executor, url));
        }
    }

    /// The executor whose token this is, if it is genuine.
    pub fn verify(&self, token: &str) -> Option<ExecutorId> {
        let secret = split_token(token).map_or(token, |(secret, _)| secret);
        let (id, signature) = secret.split_once('.')?;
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
