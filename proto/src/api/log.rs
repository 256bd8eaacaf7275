//! How a member's stdout or stderr is sent when the client must know where each byte belongs.

use std::io::{self, Read};

/// The most bytes in one frame.
pub const MAX_FRAME_BYTES: usize = 256 << 10;

/// The line that stands in a log for what the server has not kept.
pub fn gap_line(bytes: u64) -> String {
    format!("\n[anagrammer: {bytes} bytes left out here, as the output is over its limit]\n")
}

/// A run of a log's bytes. On the wire: the position in 8 bytes and the length in 4, both big-endian, then the bytes.
#[derive(Debug, PartialEq)]
pub struct Frame {
    /// How many bytes the member had written before these.
    pub position: u64,
    /// The bytes, which are at most [`MAX_FRAME_BYTES`].
    pub bytes: Vec<u8>,
}

impl Frame {
    /// The frame as it is sent.
    pub fn encode(&self) -> Vec<u8> {
        [&self.position.to_be_bytes()[..], &(self.bytes.len() as u32).to_be_bytes(), &self.bytes].concat()
    }

    /// Reads the next frame, or gives `None` if the stream has ended between two.
    pub fn read(stream: &mut impl Read) -> io::Result<Option<Frame>> {
        let mut position = [0; 8];
        let count = stream.read(&mut position)?;
        if count == 0 {
            return Ok(None);
        }
        stream.read_exact(&mut position[count..])?;
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the reply is not a log"));
        }
        let mut bytes = vec![0; length];
        stream.read_exact(&mut bytes)?;
        Ok(Some(Frame { position: u64::from_be_bytes(position), bytes }))
    }
}
