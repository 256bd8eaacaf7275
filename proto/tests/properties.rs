//! Seeded property tests of the framing, the resource arithmetic and the numbered streams.

#![allow(clippy::restriction, reason = "a test fails by panicking")]

use std::time::Duration;

use anagrammer_proto::recordio::{self, Decoder, Error};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::stream::{Envelope, Stream};
use anagrammer_proto::time::Time;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn decode_in_pieces(mut bytes: &[u8], sizes: &[usize], limit: usize) -> (Vec<Vec<u8>>, Option<Error>) {
    let mut decoder = Decoder::new(limit);
    let mut records = Vec::new();
    let mut sizes = sizes.iter().cycle();
    while !bytes.is_empty() {
        decoder.feed(bytes.split_off(..bytes.len().min(*sizes.next().unwrap())).unwrap());
        loop {
            match decoder.next_record() {
                Ok(Some(record)) => records.push(record.to_vec()),
                Ok(None) => break,
                Err(error) => return (records, Some(error)),
            }
        }
    }
    (records, None)
}

fn resources() -> impl Strategy<Value = Resources> {
    (0..64_000u32, 0..1_000_000u32, 0..4u32)
        .prop_map(|(c, m, g)| Resources::new(f64::from(c) / 1e3, m.into(), g.into()))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn records_survive_any_split_up_to_the_first_oversized_one(
        records in vec(vec(any::<u8>(), 0..120), 0..12), sizes in vec(1..50usize, 1..8), limit in 60..200usize,
    ) {
        let bytes: Vec<u8> = records.iter().flat_map(|record| recordio::encode(record)).collect();
        let fitting: Vec<_> = records.iter().take_while(|record| record.len() <= limit).cloned().collect();
        let refusal = records.get(fitting.len()).map(|record| Error::TooLarge { size: record.len(), limit });
        prop_assert_eq!(decode_in_pieces(&bytes, &sizes, limit), (fitting, refusal));
    }

    #[test]
    fn garbage_reads_the_same_however_it_is_split(text in "[0-9\nx]{0,60}", sizes in vec(1..9usize, 1..5)) {
        prop_assert_eq!(decode_in_pieces(text.as_bytes(), &sizes, 99), decode_in_pieces(text.as_bytes(), &[60], 99));
    }

    #[test]
    fn taking_undoes_adding(a in resources(), b in resources()) {
        prop_assert_eq!(a + b - b, a);
        prop_assert_eq!(a + b, b + a);
        prop_assert_eq!(a.min(b) + a.max(b), a + b);
        prop_assert_eq!(a - b + a.min(b), a);
    }

    #[test]
    fn fitting_compares_every_amount(a in resources(), b in resources()) {
        prop_assert_eq!(a.fits_in(b), a.amounts().iter().zip(b.amounts()).all(|(a, b)| *a <= b));
    }

    #[test]
    fn amounts_survive_the_trip_through_floats(a in resources()) {
        let parts = Resources::NAMES.iter().zip(a.amounts()).filter_map(|(name, amount)| Resources::named(name, amount));
        prop_assert_eq!(parts.sum::<Resources>(), a);
    }

    #[test]
    fn a_stream_delivers_once_and_in_order_over_a_bad_link(faults in vec((0..5u8, any::<usize>()), 0..200)) {
        let mut sender = Stream::<usize>::new(1, 0);
        let mut receiver = Stream::<usize>::new(1, 0);
        let mut link = Vec::<(bool, Envelope<usize>)>::new();
        let mut got = Vec::new();
        let mut now = Time(0);
        for step in 0..600 {
            now = now + Duration::from_millis(150);
            if step < 100 {
                sender.push(step);
            }
            link.extend(sender.poll(now).map(|envelope| (true, envelope)));
            link.extend(receiver.poll(now).map(|envelope| (false, envelope)));
            let arriving = match faults.get(step) {
                None => std::mem::take(&mut link),
                Some(_) if link.is_empty() => vec![],
                Some((0, pick)) => { link.remove(pick % link.len()); vec![] }
                Some((1, pick)) => vec![link[pick % link.len()].clone()],
                Some((_, pick)) => vec![link.remove(pick % link.len())],
            };
            for (forward, envelope) in arriving {
                got.extend(if forward { &mut receiver } else { &mut sender }.receive(envelope, now));
            }
        }
        prop_assert_eq!(got, (0..100).collect::<Vec<_>>());
        prop_assert!(sender.all_confirmed());
    }
}

#[test]
fn ten_tenths_of_a_cpu_are_one_cpu() {
    assert_eq!([Resources::new(0.1, 0.0, 0.0); 10].into_iter().sum::<Resources>(), Resources::new(1.0, 0.0, 0.0));
}

#[test]
fn an_endless_length_is_refused_without_waiting_for_its_end() {
    assert_eq!(decode_in_pieces(&[b'1'; 21], &[1], 99).1, Some(Error::BadLength));
    assert_eq!(decode_in_pieces(b"100\n", &[1], 99).1, Some(Error::TooLarge { size: 100, limit: 99 }));
}
