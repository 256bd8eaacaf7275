use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Each as its text, its amount and its currency.
fn sums(text: &str) -> Vec<(&str, f64, String)> {
    thread_local!(static MONEY: Money = Money { numbers: Regex::new(number::PATTERN).unwrap() });
    let describe = |sum: Entity| {
        (&text[sum.span], sum.more["amount"].as_f64().unwrap(), sum.more["currency"].as_str().unwrap().into())
    };
    MONEY.with(|money| money.find(text).unwrap().into_iter().map(describe).collect())
}

#[test]
fn each_way_to_write_a_sum_gives_its_amount() {
    for (text, amount, currency) in [
        ("£8", 8.0, "GBP"),
        ("£6 120.75", 6120.75, "GBP"),
        ("$7,654,321.10", 7654321.1, "USD"),
        ("4,56€", 4.56, "EUR"),
        ("654 321,09€", 654321.09, "EUR"),
        ("987.654.321,50 €", 987654321.5, "EUR"),
        ("987.654.321 €", 987654321.0, "EUR"),
        ("2.500 €", 2500.0, "EUR"),
        ("1234.567 €", 1234.567, "EUR"),
        ("CHF 1'250.50", 1250.5, "CHF"),
        ("₹12,34,567", 1234567.0, "INR"),
        ("₹5 lakh", 5e5, "INR"),
        ("75p", 0.75, "GBP"),
        ("£4.20p", 4.2, "GBP"),
        ("30¢", 0.3, "USD"),
        ("65c", 0.65, "EUR"),
        ("$2.50¢", 2.5, "USD"),
        ("£12 million", 12e6, "GBP"),
        ("$2t", 2e12, "USD"),
        ("$3 hundred thousand", 3e5, "USD"),
        ("18 thousand €", 18e3, "EUR"),
        ("18 € thousand", 18e3, "EUR"),
        ("18 €m", 18e6, "EUR"),
        ("NOK 9,000", 9000.0, "NOK"),
        ("9,000 KWD", 9000.0, "KWD"),
        ("TRY 9,000", 9000.0, "TRY"),
        ("21 Fr", 21.0, "CHF"),
        ("Fr 21", 21.0, "CHF"),
        ("21 $", 21.0, "USD"),
        ("R$ 21", 21.0, "BRL"),
        ("$21 CAD", 21.0, "CAD"),
    ] {
        for sentence in [text.to_string(), format!("It was {text}."), format!("({text}, or so)")] {
            assert_eq!(sums(&sentence), [(text, amount, currency.into())], "{sentence}");
        }
    }
}

#[test]
fn what_only_resembles_a_sum_gives_none() {
    for text in [
        "£19.00.00",
        "$12,000.000,00",
        "£12.000,000.00",
        "£12,000,000.000.000",
        "$10,20,30",
        "$12.50,3",
        "EUR 12.03.2024",
        "EUR 2024-03-12",
        "12/03/2024 EUR",
        "10:30 USD",
        ".50 €",
        "9.15 pm",
        "5p.m.",
        "1080p",
        "TOP 10",
        "PHP 8.1",
        "12,000\n\nEUR",
        "21 Friday",
        "3 Europeans",
        "Z$40",
        "$1e6",
        "¥3万",
        &format!("${}", "9".repeat(400)),
    ] {
        assert_eq!(sums(text), [], "{text}");
    }
}

#[test]
fn neighbours_keep_their_own_currencies() {
    for (text, parts) in [
        ("5 $10", "$10"),
        ("5 € 10 €", "5 €|10 €"),
        ("100 USD 200 GBP", "100 USD|200 GBP"),
        ("$5 EUR 6", "$5|EUR 6"),
        ("$5 $6", "$5|$6"),
        ("a $20 t-shirt", "$20"),
    ] {
        assert_eq!(Vec::from_iter(sums(text).into_iter().map(|sum| sum.0)).join("|"), parts);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn an_amount_is_read_back_in_every_style(cents in 0..10u64.pow(12), style in 0..4usize) {
        let (thousands, point) = [(",", "."), (".", ","), (" ", ","), ("'", ".")][style];
        let whole = (cents / 100).to_string();
        let groups = Vec::from_iter(whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy));
        let text = format!("€{}{point}{:02}", groups.join(thousands), cents % 100);
        prop_assert_eq!(sums(&text), [(text.as_str(), cents as f64 / 100.0, "EUR".into())]);
    }

    #[test]
    fn any_text_gives_sums_that_are_apart(text in "([0-9]{1,4}|[ ,.'’$€¢pkmé:-]|\u{a0}|EUR|Fr|yen){0,12}") {
        prop_assert!(sums(&text).iter().map(|sum| sum.0.len()).sum::<usize>() <= text.len());
    }
}
