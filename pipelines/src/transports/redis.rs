//! Redis: the list that Baleen uses, made safe.
//!
//! A receiver moves messages to a list of its own, and deletes that to acknowledge them. While it lives it is
//! subscribed to a channel of that name. Any receiver puts back the lists whose channel has no subscriber.
//!
//! Redis may restart with less than it had. So a sender counts its messages in a key beside the list, keeps the
//! latest, and sends again those that the count has forgotten.
//!
//! At `maxmemory`, Redis refuses every command that could add data, even one that moves a message. It lets a script
//! go on if that has begun with a removal. So scripts take over the moves, without which the queue could never drain.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::bail;
use redis::{Cmd, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisError, RedisResult, cmd, pipe};

use super::broker::{Address, Broker, CONNECT_TIMEOUT, Connection, REPLY_TIMEOUT, Role};
use crate::calls::Message;
use crate::config::Params;

pub const KEYS: &[&str] = &["redis.host", "redis.port", "redis.user", "redis.pass", "redis.tls"];
/// How often a receiver looks for the lists of dead ones.
const RESCUE_INTERVAL: Duration = Duration::from_secs(1);
/// How long a sender's counter is kept.
const COUNT_SECONDS: u64 = 7 * 24 * 3600;
/// Enough for the queue, and for what several receivers hold.
const KEPT_MESSAGES: usize = 4096;
const KEPT_BYTES: usize = 32 << 20;

/// Fills a receiver's list (2) from the queue (1), names it among the holders (3), and gives it, newest first.
const TAKE: &str = "
    for _ = redis.call('LLEN', KEYS[2]) + 1, tonumber(ARGV[1]) do
        local message = redis.call('RPOP', KEYS[1])
        if not message then break end
        redis.call('LPUSH', KEYS[2], message)
    end
    redis.call('SREM', KEYS[3], KEYS[2])
    redis.call('SADD', KEYS[3], KEYS[2])
    return redis.call('LRANGE', KEYS[2], 0, -1)";
/// Moves a receiver's list (1) back to the queue (2).
const PUT_BACK: &str = "
    for _ = 1, redis.call('LLEN', KEYS[1]) do
        redis.call('LPUSH', KEYS[2], redis.call('RPOP', KEYS[1]))
    end";
/// What [`push`] does, for a queue (1) and its counter (2).
const RELAY: &str = "
    redis.call('DEL', KEYS[2])
    for at = 3, #ARGV do redis.call('LPUSH', KEYS[1], ARGV[at]) end
    redis.call('SETEX', KEYS[2], ARGV[1], ARGV[2])";

struct RedisList {
    redis: redis::Connection,
    topic: String,
    role: Role,
    sent: Rc<RefCell<Sent>>,
    /// The list that holds a receiver's unacknowledged messages.
    held: String,
    /// A receiver's subscription to the channel of that name.
    presence: Option<redis::Connection>,
    rescued: Option<Instant>,
}

/// What a sender has sent. It outlasts connections.
#[derive(Default)]
struct Sent {
    /// The key in which Redis counts them.
    counter: Option<String>,
    count: u64,
    latest: VecDeque<Vec<u8>>,
    latest_bytes: usize,
}

pub fn broker(params: &Params) -> anyhow::Result<Broker> {
    let address = Address::read(params, "redis", 6379)?;
    let Address { host, port, .. } = address.clone();
    let place = match params.flag("redis.tls", false)? {
        true => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
        false => ConnectionAddr::Tcp(host, port),
    };
    let mut login = RedisConnectionInfo::default();
    if let Some(user) = params.text("redis.user")? {
        login = login.set_username(user);
    }
    if let Some(password) = params.text("redis.pass")? {
        login = login.set_password(password);
    }
    let client = redis::Client::open(place.into_connection_info()?.set_redis_settings(login))?;
    let sent = Rc::default();
    let broker = Broker::new(address, move |topic, role| RedisList::connect(&client, topic, role, Rc::clone(&sent)));
    Ok(Broker { default_capacity: Some(100), ..broker })
}

impl RedisList {
    fn connect(client: &redis::Client, topic: &str, role: Role, sent: Rc<RefCell<Sent>>) -> anyhow::Result<RedisList> {
        let open = || -> RedisResult<_> {
            let connection = client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
            connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
            connection.set_write_timeout(Some(REPLY_TIMEOUT))?;
            Ok(connection)
        };
        let held = format!("{topic}:held:{:016x}", rand::random::<u64>());
        let mut list =
            RedisList { redis: open()?, topic: topic.into(), role, sent, held, presence: None, rescued: None };
        // This fails if the login is refused, or the key is no list.
        cmd("LLEN").arg(topic).exec(&mut list.redis)?;
        if role == Role::Receive {
            cmd("SUBSCRIBE").arg(&list.held).exec(list.presence.insert(open()?))?;
        } else {
            list.send_forgotten()?;
        }
        Ok(list)
    }

    fn send_forgotten(&mut self) -> anyhow::Result<()> {
        let sent = self.sent.borrow();
        let Some(counter) = &sent.counter else { return Ok(()) };
        let known: Option<u64> = cmd("GET").arg(counter).query(&mut self.redis)?;
        let missing = (sent.count.saturating_sub(known.unwrap_or(0)) as usize).min(sent.latest.len());
        let again = Vec::from_iter(sent.latest.range(sent.latest.len() - missing..).map(Vec::as_slice));
        if missing > 0 {
            push(&mut self.redis, &self.topic, &again, counter, sent.count)?;
        }
        Ok(())
    }

    fn holders(&self) -> String {
        format!("{}:holders", self.topic)
    }

    /// Puts back what dead receivers held.
    fn rescue(&mut self) -> anyhow::Result<()> {
        for list in cmd("SMEMBERS").arg(self.holders()).query::<Vec<String>>(&mut self.redis)? {
            let (_, subscribers): (String, u64) = cmd("PUBSUB").arg("NUMSUB").arg(&list).query(&mut self.redis)?;
            if subscribers == 0 {
                self.put_back(&list)?;
            }
        }
        Ok(())
    }

    fn put_back(&mut self, list: &str) -> anyhow::Result<()> {
        loop {
            match cmd("RPOPLPUSH").arg(list).arg(&self.topic).query::<Option<Vec<u8>>>(&mut self.redis) {
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(error) if is_full(&error) => break script(PUT_BACK, &[list, &self.topic]).exec(&mut self.redis)?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(cmd("SREM").arg(self.holders()).arg(list).exec(&mut self.redis)?)
    }

    /// Moves up to `window` messages to this receiver's list, and gives them.
    fn take(&mut self, window: usize, wait: Duration) -> RedisResult<Vec<Vec<u8>>> {
        let list = &self.held;
        let mut first = pipe();
        first.cmd("SADD").arg(self.holders()).arg(list).ignore();
        first.cmd("BRPOPLPUSH").arg(&self.topic).arg(list).arg(wait.as_secs_f64());
        let (first, waiting): (Option<Vec<u8>>, usize) = first.cmd("LLEN").arg(&self.topic).query(&mut self.redis)?;
        let more = if first.is_some() { waiting.min(window - 1) } else { 0 };
        let mut bodies = Vec::from_iter(first);
        if more > 0 {
            let mut rest = pipe();
            (0..more).for_each(|_| _ = rest.cmd("RPOPLPUSH").arg(&self.topic).arg(list));
            bodies.extend(rest.query::<Vec<Option<Vec<u8>>>>(&mut self.redis)?.into_iter().flatten());
        }
        Ok(bodies)
    }

    /// It also gives what [`Self::take`] had moved before it was refused.
    fn take_while_full(&mut self, window: usize, wait: Duration) -> RedisResult<Vec<Vec<u8>>> {
        let mut take = script(TAKE, &[&self.topic, &self.held, &self.holders()]);
        let mut bodies: Vec<Vec<u8>> = take.arg(window).query(&mut self.redis)?;
        if bodies.is_empty() {
            std::thread::sleep(wait);
        }
        bodies.reverse();
        Ok(bodies)
    }
}

fn script(source: &str, keys: &[&str]) -> Cmd {
    let mut script = cmd("EVAL");
    script.arg(source).arg(keys.len()).arg(keys);
    script
}

/// In a pipeline or a transaction the refusal is one error among others.
fn is_full(error: &RedisError) -> bool {
    error.clone().into_server_errors().is_some_and(|errors| errors.iter().any(|(_, error)| error.code() == "OOM"))
}

/// Adds messages to the queue and sets the sender's counter, both or neither.
fn push(redis: &mut redis::Connection, topic: &str, messages: &[&[u8]], counter: &str, count: u64) -> RedisResult<()> {
    let mut both = pipe();
    both.cmd("LPUSH").arg(topic).arg(messages);
    both.cmd("SETEX").arg(counter).arg(COUNT_SECONDS).arg(count);
    both.atomic().exec(redis)
}

impl Connection for RedisList {
    /// A relay may go over `maxmemory`, as it then acknowledges as many messages as it has added.
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<Vec<Message>> {
        let Sent { counter, count, latest, latest_bytes } = &mut *self.sent.borrow_mut();
        let counter = counter.get_or_insert_with(|| format!("{}:sent:{:016x}", self.topic, rand::random::<u64>()));
        let bodies = Vec::from_iter(messages.iter().map(|message| message.json.as_slice()));
        let new_count = *count + bodies.len() as u64;
        match push(&mut self.redis, &self.topic, &bodies, counter, new_count) {
            Err(error) if self.role == Role::Relay && is_full(&error) => {
                let mut relay = script(RELAY, &[&self.topic, counter]);
                relay.arg(COUNT_SECONDS).arg(new_count).arg(&bodies).exec(&mut self.redis)?
            }
            Err(error) if is_full(&error) => bail!("Redis has reached its maxmemory, and waits for a receiver"),
            pushed => pushed?,
        }
        *count = new_count;
        *latest_bytes += bodies.iter().map(|body| body.len()).sum::<usize>();
        latest.extend(bodies.into_iter().map(Vec::from));
        while latest.len() > KEPT_MESSAGES || *latest_bytes > KEPT_BYTES {
            *latest_bytes -= latest.pop_front().map_or(0, |oldest| oldest.len());
        }
        Ok(Vec::new())
    }

    fn receive(&mut self, window: usize, wait: Duration) -> anyhow::Result<Vec<Message>> {
        let is_due = self.rescued.is_none_or(|at| at.elapsed() > RESCUE_INTERVAL);
        if is_due && let Some(presence) = &mut self.presence {
            cmd("PING").exec(presence)?;
            self.rescued = Some(Instant::now());
        }
        let bodies = match self.take(window, wait) {
            Err(error) if is_full(&error) => self.take_while_full(window, wait)?,
            taken => taken?,
        };
        if is_due {
            self.rescue()?;
        }
        Ok(bodies.into_iter().map(Message::new).collect())
    }

    fn acknowledge(&mut self) -> anyhow::Result<()> {
        Ok(cmd("DEL").arg(&self.held).exec(&mut self.redis)?)
    }

    fn depth(&mut self) -> anyhow::Result<Option<u64>> {
        if self.role == Role::Receive {
            self.rescue()?;
        }
        Ok(Some(cmd("LLEN").arg(&self.topic).query(&mut self.redis)?))
    }
}

/// A receiver puts back what it holds, as a Baleen that reads the same list would not know to look for it.
impl Drop for RedisList {
    fn drop(&mut self) {
        if self.presence.is_some() {
            _ = self.redis.set_read_timeout(Some(Duration::from_secs(1)));
            _ = self.put_back(&self.held.clone());
        }
    }
}
