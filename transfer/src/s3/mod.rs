//! Objects in S3, or in another store that speaks its protocol.
//!
//! `rusty_s3` only signs requests and reads replies. They are sent like any other download or upload, with the same
//! retries, timeouts, proxies and trust.

mod client;
mod download;
mod profile;
mod settings;
mod upload;

pub(crate) use self::client::Client;
pub use self::client::Listed;
pub use self::settings::AwsVariables;

/// A larger object moves in parts, each of which is retried by itself.
const PART_BYTES: u64 = 16 << 20;
/// S3's limit for one object.
const MAX_PARTS: u64 = 10_000;

/// The byte ranges of the parts from `start` to `end`.
fn parts(start: u64, end: u64) -> Vec<std::ops::Range<u64>> {
    let size = PART_BYTES.max((end - start).div_ceil(MAX_PARTS));
    (0..(end - start).div_ceil(size)).map(|at| start + at * size..end.min(start + (at + 1) * size)).collect()
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(3),
        ..Default::default()
    })]

    #[test]
    fn parts_cover_an_object_within_the_limits(bytes in 0..5u64 << 40, shift in 0..40u32) {
        let bytes = bytes >> shift;
        let parts = parts(0, bytes);
        assert!(parts.len() as u64 <= MAX_PARTS && parts.iter().all(|part| !part.is_empty()));
        assert!(parts.iter().rev().skip(1).all(|part| part.end - part.start >= PART_BYTES));
        assert_eq!(parts.iter().try_fold(0, |at, part| (part.start == at).then_some(part.end)), Some(bytes));
    }
}
