//! RecordIO, the framing of Mesos's event streams: a decimal length, a newline, then that many bytes.

use bytes::{Buf, Bytes, BytesMut};

/// As many digits as the largest 64-bit length has.
const MAX_DIGITS: usize = 20;

/// Why a stream is not valid RecordIO.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A record does not begin with digits and a newline.
    #[error("a record does not begin with its length")]
    BadLength,
    /// A record is longer than the decoder allows.
    #[error("a record of {size} bytes is over the limit of {limit}")]
    TooLarge {
        /// Its length in bytes.
        size: usize,
        /// The most bytes allowed.
        limit: usize,
    },
}

/// Puts a record's length in front of it.
pub fn encode(record: &[u8]) -> Vec<u8> {
    [format!("{}\n", record.len()).as_bytes(), record].concat()
}

/// Takes bytes in pieces of any size, and gives whole records back.
pub struct Decoder {
    buffer: BytesMut,
    limit: usize,
}

impl Decoder {
    /// A decoder for records of at most `limit` bytes.
    pub fn new(limit: usize) -> Decoder {
        Decoder { buffer: BytesMut::new(), limit }
    }

    /// Adds bytes that have arrived.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// `None` means that more bytes are needed. An oversized record is refused before its body arrives.
    pub fn next_record(&mut self) -> Result<Option<Bytes>, Error> {
        let digits = self.buffer.iter().take(MAX_DIGITS).take_while(|byte| byte.is_ascii_digit()).count();
        match self.buffer.get(digits) {
            None => return Ok(None),
            Some(b'\n') => {}
            Some(_) => return Err(Error::BadLength),
        }
        let size: usize = String::from_utf8_lossy(&self.buffer[..digits]).parse().map_err(|_| Error::BadLength)?;
        if size > self.limit {
            return Err(Error::TooLarge { size, limit: self.limit });
        }
        if self.buffer.len() - (digits + 1) < size {
            return Ok(None);
        }
        self.buffer.advance(digits + 1);
        Ok(Some(self.buffer.split_to(size).freeze()))
    }
}
