//! Many small contents in one body, so that they share a request and a sync.
//!
//! Each is its length in eight bytes, high byte first, and then itself. The largest length stands alone, for a content
//! that is left out.

use std::io;

use crate::files::copy_checked;

/// A larger content travels by itself, as a stream.
pub const LARGEST_CONTENT_BYTES: u64 = 256 << 10;
/// A bundle takes no more once it has this much.
const FULL_BYTES: usize = 4 << 20;
/// How many contents are asked for at a time.
const CONTENTS_PER_REQUEST: usize = 1000;
const LEFT_OUT: u64 = u64::MAX;

/// A bundle that is being filled.
#[derive(Default)]
pub struct Bundle {
    /// What is to be sent.
    pub bytes: Vec<u8>,
}

impl Bundle {
    /// Adds a content, or says that it is left out.
    pub fn push(&mut self, content: Option<&[u8]>) {
        self.bytes.extend(content.map_or(LEFT_OUT, |content| content.len() as u64).to_be_bytes());
        self.bytes.extend(content.unwrap_or_default());
    }

    /// Whether it is time to send it.
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL_BYTES
    }
}

/// A bundle's contents in order, with `None` for each that is left out.
pub fn split(mut bundle: &[u8]) -> io::Result<Vec<Option<&[u8]>>> {
    let cut_short = || io::Error::new(io::ErrorKind::InvalidData, "the bundle is cut short");
    let mut contents = Vec::new();
    while !bundle.is_empty() {
        let (length, rest) = bundle.split_first_chunk().ok_or_else(cut_short)?;
        bundle = rest;
        contents.push(match u64::from_be_bytes(*length) {
            LEFT_OUT => None,
            length => Some(bundle.split_off(..length.try_into().unwrap_or(usize::MAX)).ok_or_else(cut_short)?),
        });
    }
    Ok(contents)
}

/// Gives each of `wanted` to `take`, with its content if that is small. The contents are checked against their hashes.
///
/// `request` must give a bundle for the first few of those that it is asked for.
pub fn fetch_each<T, E: From<io::Error>>(
    mut wanted: &[T],
    blob_of: impl Fn(&T) -> &str,
    mut request: impl FnMut(&[T]) -> Result<Vec<u8>, E>,
    mut take: impl FnMut(&T, Option<&[u8]>) -> Result<(), E>,
) -> Result<(), E> {
    while !wanted.is_empty() {
        let asked = &wanted[..wanted.len().min(CONTENTS_PER_REQUEST)];
        let bundle = request(asked)?;
        let contents = split(&bundle)?;
        if !(1..=asked.len()).contains(&contents.len()) {
            return Err(io::Error::other("the bundle does not have what was asked for").into());
        }
        wanted = &wanted[contents.len()..];
        for (one, content) in asked.iter().zip(contents) {
            content.map_or(Ok(()), |mut content| copy_checked(&mut content, blob_of(one), &mut io::sink()))?;
            take(one, content)?;
        }
    }
    Ok(())
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn a_bundle_gives_back_its_contents_and_a_part_of_one_never_gives_others(contents: Vec<Option<Vec<u8>>>, cut: usize) {
        let mut bundle = Bundle::default();
        let contents = Vec::from_iter(contents.iter().map(Option::as_deref));
        contents.iter().for_each(|content| bundle.push(*content));
        assert_eq!(split(&bundle.bytes).unwrap(), contents);
        if let Ok(part) = split(&bundle.bytes[..cut % (bundle.bytes.len() + 1)]) {
            assert!(contents.starts_with(&part));
        }
    }
}
