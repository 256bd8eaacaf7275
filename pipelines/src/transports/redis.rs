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
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use redis::{Cmd, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisError, RedisResult, cmd, pipe};

use super::{Address, Broker, CONNECT_TIMEOUT, Connection, REPLY_TIMEOUT};
use crate::calls::Message;
use crate::config::Class;
use crate::copy::Link;

const RESCUE_INTERVAL: Duration = Duration::from_secs(1);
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

pub const CLASS: Class<Box<dyn Broker>> = Class {
    name: "Redis",
    keys: &["redis.host", "redis.port", "redis.user", "redis.pass", "redis.tls"],
    build: |params| {
        let address = Address::read(params, "redis", 6379)?;
        let host = address.host.clone();
        let port = address.port;
        let place = match params.flag("redis.tls", false)? {
            true => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            false => ConnectionAddr::Tcp(host, port),
        };
        let login = params
            .text("redis.user")?
            .into_iter()
            .fold(RedisConnectionInfo::default(), RedisConnectionInfo::set_username);
        let login = params.text("redis.pass")?.into_iter().fold(login, RedisConnectionInfo::set_password);
        let client = redis::Client::open(place.into_connection_info()?.set_redis_settings(login))?;
        Ok(Box::new(Redis { address, client, sent: Rc::default() }))
    },
};

struct Redis {
    address: Address,
    client: redis::Client,
    sent: Rc<RefCell<Sent>>,
}

/// Outlasts connections.
#[derive(Default)]
struct Sent {
    counter: Option<String>,
    count: u64,
    latest: VecDeque<Vec<u8>>,
    bytes: usize,
}

struct Line {
    redis: redis::Connection,
    topic: String,
    sent: Rc<RefCell<Sent>>,
    receiver: Option<Receiver>,
}

struct Receiver {
    list: String,
    window: usize,
    rescued: Option<Instant>,
    presence: redis::Connection,
}

impl Broker for Redis {
    fn address(&self) -> Option<&Address> {
        Some(&self.address)
    }

    fn capacity(&self) -> Option<u64> {
        Some(100)
    }

    fn connect(&self, topic: &str, window: usize, _: Option<Arc<Link>>) -> anyhow::Result<Box<dyn Connection>> {
        let open = || {
            let connection = self.client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
            connection
                .set_read_timeout(Some(REPLY_TIMEOUT))
                .and(connection.set_write_timeout(Some(REPLY_TIMEOUT)))
                .map(|()| connection)
        };
        let mut line = Line { redis: open()?, topic: topic.into(), sent: self.sent.clone(), receiver: None };
        cmd("LLEN").arg(topic).exec(&mut line.redis)?;
        if window > 0 {
            let list = format!("{topic}:held:{:016x}", rand::random::<u64>());
            let mut presence = open()?;
            cmd("SUBSCRIBE").arg(&list).exec(&mut presence)?;
            line.receiver = Some(Receiver { list, window, rescued: None, presence });
        } else {
            line.send_forgotten()?;
        }
        Ok(Box::new(line))
    }
}

impl Line {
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

    fn rescue(&mut self) -> anyhow::Result<()> {
        for list in cmd("SMEMBERS").arg(self.holders()).query::<Vec<String>>(&mut self.redis)? {
            if cmd("PUBSUB").arg("NUMSUB").arg(&list).query::<(String, u64)>(&mut self.redis)?.1 == 0 {
                self.put_back(&list)?;
            }
        }
        Ok(())
    }

    fn put_back(&mut self, list: &str) -> anyhow::Result<()> {
        let mut move_one = cmd("RPOPLPUSH");
        move_one.arg(list).arg(&self.topic);
        let mut moves = std::iter::repeat_with(|| move_one.query::<Option<Vec<u8>>>(&mut self.redis));
        match moves.find(|moved| !matches!(moved, Ok(Some(_)))).transpose() {
            Err(error) if is_full(&error) => script(PUT_BACK, &[list, &self.topic]).exec(&mut self.redis)?,
            moved => _ = moved?,
        }
        Ok(cmd("SREM").arg(self.holders()).arg(list).exec(&mut self.redis)?)
    }

    /// Moves up to `window` messages to `list`, and gives them.
    fn take(&mut self, list: &str, window: usize, wait: Duration) -> RedisResult<Vec<Vec<u8>>> {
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
    fn take_while_full(&mut self, list: &str, window: usize, wait: Duration) -> RedisResult<Vec<Vec<u8>>> {
        let mut take = script(TAKE, &[&self.topic, list, &self.holders()]);
        let mut bodies: Vec<Vec<u8>> = take.arg(window).query(&mut self.redis)?;
        if bodies.is_empty() {
            std::thread::sleep(wait);
        }
        bodies.reverse();
        Ok(bodies)
    }

    /// A relay may go over `maxmemory`, as it then acknowledges as many messages as it has added.
    fn add(&mut self, messages: &[Message], is_relay: bool) -> anyhow::Result<()> {
        let Sent { counter, count, latest, bytes } = &mut *self.sent.borrow_mut();
        let counter = counter.get_or_insert_with(|| format!("{}:sent:{:016x}", self.topic, rand::random::<u64>()));
        let bodies = Vec::from_iter(messages.iter().map(|message| message.json.as_slice()));
        let new_count = *count + bodies.len() as u64;
        match push(&mut self.redis, &self.topic, &bodies, counter, new_count) {
            Err(error) if is_relay && is_full(&error) => {
                let mut relay = script(RELAY, &[&self.topic, counter]);
                relay.arg(COUNT_SECONDS).arg(new_count).arg(&bodies).exec(&mut self.redis)?
            }
            Err(error) if is_full(&error) => bail!("Redis has reached its maxmemory, and waits for a receiver"),
            pushed => pushed?,
        }
        *count = new_count;
        *bytes += bodies.iter().map(|body| body.len()).sum::<usize>();
        latest.extend(bodies.into_iter().map(Vec::from));
        while latest.len() > KEPT_MESSAGES || *bytes > KEPT_BYTES {
            *bytes -= latest.pop_front().map_or(0, |oldest| oldest.len());
        }
        Ok(())
    }
}

fn script(source: &str, keys: &[&str]) -> Cmd {
    let mut script = cmd("EVAL");
    script.arg(source).arg(keys.len()).arg(keys);
    script
}

/// In a pipeline or a transaction the refusal is one error among others, so it is found by its text.
fn is_full(error: &RedisError) -> bool {
    error.to_string().contains("'maxmemory'")
}

fn push(redis: &mut redis::Connection, topic: &str, messages: &[&[u8]], counter: &str, count: u64) -> RedisResult<()> {
    let mut both = pipe();
    both.cmd("LPUSH").arg(topic).arg(messages);
    both.cmd("SETEX").arg(counter).arg(COUNT_SECONDS).arg(count);
    both.atomic().exec(redis)
}

impl Connection for Line {
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        self.add(messages, false)
    }

    fn relay(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        self.add(messages, true)
    }

    fn receive(&mut self, wait: Duration) -> anyhow::Result<Vec<Message>> {
        let Some(Receiver { list, window, rescued, presence }) = &mut self.receiver else { return Ok(Vec::new()) };
        let is_due = rescued.is_none_or(|at| at.elapsed() > RESCUE_INTERVAL);
        if is_due {
            cmd("PING").exec(presence)?;
            *rescued = Some(Instant::now());
        }
        let list = list.clone();
        let window = *window;
        let bodies = match self.take(&list, window, wait) {
            Err(error) if is_full(&error) => self.take_while_full(&list, window, wait)?,
            taken => taken?,
        };
        if is_due {
            self.rescue()?;
        }
        Ok(bodies.into_iter().map(Message::new).collect())
    }

    fn acknowledge(&mut self) -> anyhow::Result<()> {
        Ok(self.receiver.iter().try_for_each(|receiver| cmd("DEL").arg(&receiver.list).exec(&mut self.redis))?)
    }

    fn resize(&mut self, window: usize) -> bool {
        self.receiver.iter_mut().for_each(|receiver| receiver.window = window);
        true
    }

    fn depth(&mut self) -> anyhow::Result<Option<u64>> {
        if self.receiver.is_some() {
            self.rescue()?;
        }
        Ok(Some(cmd("LLEN").arg(&self.topic).query(&mut self.redis)?))
    }
}

/// A Baleen at the other end would not know to look for them.
impl Drop for Line {
    fn drop(&mut self) {
        if let Some(receiver) = self.receiver.take() {
            _ = self.redis.set_read_timeout(Some(Duration::from_secs(1)));
            _ = self.put_back(&receiver.list);
        }
    }
}
