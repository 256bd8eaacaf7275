//! The frames of STOMP 1.2, over TCP or TLS.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anagrammer_http::tls::tls_config;
use anyhow::{Context, bail, ensure};

use super::broker::{Address, CONNECT_TIMEOUT, REPLY_TIMEOUT};

const MAX_FRAME_BYTES: u64 = 128 << 20;

pub struct Frame {
    pub command: String,
    /// As they came, still escaped, which is how they are sent back.
    headers: Vec<String>,
    pub body: Vec<u8>,
}

impl Frame {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }
}

pub fn escaped(value: &str) -> String {
    value.replace('\\', "\\\\").replace('\r', "\\r").replace('\n', "\\n").replace(':', "\\c")
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub struct Stomp {
    socket: TcpStream,
    stream: BufReader<Box<dyn Stream>>,
    unsent: Vec<u8>,
}

impl Stomp {
    pub fn open(Address { host, port, .. }: &Address, uses_tls: bool) -> anyhow::Result<Stomp> {
        let mut opened = Err(io::ErrorKind::NotFound.into());
        for address in (host.as_str(), *port).to_socket_addrs()? {
            opened = opened.or_else(|_: io::Error| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let socket = opened?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        let mut stream: Box<dyn Stream> = Box::new(socket.try_clone()?);
        if uses_tls {
            let tls = rustls::ClientConnection::new(tls_config(true).into(), host.clone().try_into()?)?;
            stream = Box::new(rustls::StreamOwned::new(tls, stream));
        }
        Ok(Stomp { socket, stream: BufReader::with_capacity(256 << 10, stream), unsent: Vec::new() })
    }

    /// It goes out with the next [`Self::flush`]. Without a `content-length`, ActiveMQ makes a text message of it.
    pub fn queue(&mut self, command: &str, headers: &[(&str, &str)], body: &[u8]) {
        let headers = String::from_iter(headers.iter().map(|(name, value)| format!("{name}:{value}\n")));
        self.unsent.extend(format!("{command}\n{headers}\n").as_bytes());
        self.unsent.extend(body);
        self.unsent.push(0);
    }

    /// A line end between frames, which tells the broker that we are still here.
    pub fn beat(&mut self) -> io::Result<()> {
        self.unsent.push(b'\n');
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stream.get_mut().write_all(&std::mem::take(&mut self.unsent))?;
        self.stream.get_mut().flush()
    }

    /// `None` if no frame begins in that time. An ERROR frame is an error.
    pub fn read(&mut self, wait: Duration) -> anyhow::Result<Option<Frame>> {
        if !self.await_frame(wait)? {
            return Ok(None);
        }
        // OpenWire speaks first, with a length and then its name.
        let is_open_wire = self.stream.buffer().starts_with(b"\0\0");
        ensure!(
            !is_open_wire,
            "this is ActiveMQ's OpenWire port, and Anagrammer speaks STOMP; use that connector's port, usually 61613"
        );
        let mut source = (&mut self.stream).take(MAX_FRAME_BYTES);
        let lines = (&mut source).lines().take_while(|line| line.as_ref().map_or(true, |line| !line.is_empty()));
        let mut headers = lines.collect::<io::Result<Vec<_>>>()?;
        ensure!(!headers.is_empty(), "it does not speak STOMP");
        let mut frame = Frame { command: headers.remove(0), headers, body: Vec::new() };
        let length = frame.header("content-length").map_or(Ok(0), str::parse).context("it does not speak STOMP")?;
        (&mut source).take(length).read_to_end(&mut frame.body)?;
        source.read_until(0, &mut frame.body)?;
        let is_whole = frame.body.pop() == Some(0);
        ensure!(is_whole, "the connection was closed, or a frame is over {} MiB", MAX_FRAME_BYTES >> 20);
        if frame.command == "ERROR" {
            bail!("it says: {}", frame.header("message").unwrap_or_default().replace("\\c", ":"));
        }
        Ok(Some(frame))
    }

    /// Skips the line ends between frames.
    pub fn await_frame(&mut self, wait: Duration) -> anyhow::Result<bool> {
        loop {
            if self.stream.buffer().is_empty() {
                self.socket.set_nonblocking(wait.is_zero())?;
                self.socket.set_read_timeout(Some(wait).filter(|wait| !wait.is_zero()))?;
                let filled = self.stream.fill_buf().map(<[u8]>::len);
                self.socket.set_nonblocking(false).and(self.socket.set_read_timeout(Some(REPLY_TIMEOUT)))?;
                match filled {
                    Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                        return Ok(false);
                    }
                    filled => ensure!(filled? > 0, "the connection was closed"),
                }
            }
            if !b"\r\n".contains(&self.stream.buffer()[0]) {
                return Ok(true);
            }
            self.stream.consume(1);
        }
    }
}
