#![allow(clippy::restriction, reason = "a test fails by panicking")]

use anagrammer_dictionary::{AnagramIndex, Definitions, WordList, WordNet};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn read(bytes: &[u8]) -> Result<WordList, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    WordList::read(file.path()).map_err(|error| error.to_string())
}

fn wordnet() -> Definitions {
    Definitions::WordNet(WordNet::open(&WordNet::locate().expect("WordNet is missing: use tools/test")).unwrap())
}

/// How many of `a`'s letters `b` does not have.
fn surplus(a: &str, b: &str) -> usize {
    "abcé".chars().map(|c| a.matches(c).count().saturating_sub(b.matches(c).count())).sum()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn searches_agree_with_counting_letters(words in vec("[abcé]{1,6}", 1..400), seed in "[abcé]{1,7}") {
        let index = AnagramIndex::new(read(words.join("\n").as_bytes()).unwrap());
        let expected = |related: fn(usize, usize) -> bool| -> Vec<&str> {
            index.list().words().filter(|word| related(surplus(&seed, word), surplus(word, &seed))).collect()
        };
        prop_assert_eq!(index.exact(&seed), expected(|missing, extra| missing + extra == 0));
        prop_assert_eq!(index.step(&seed), expected(|missing, extra| missing + extra <= 1));
        prop_assert_eq!(index.within(&seed), expected(|_, extra| extra == 0));
    }
}

#[test]
fn the_built_in_list_has_the_anagrams_of_listen() {
    let index = AnagramIndex::new(WordList::built_in());
    assert_eq!(index.exact("listen"), ["enlist", "inlets", "listen", "silent", "tinsel"]);
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let untidy = "\u{feff} ÉTÉ \r\n\r\nte\u{301}e\u{301}\t\rété\r\n";
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| untidy.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
    for bytes in [untidy.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(read(&bytes).unwrap().text(), "téé\nété");
    }
}

#[test]
fn a_list_that_is_not_words_is_refused_with_the_reason() {
    for (bytes, reason) in
        [(&b"tea\ncaf\xe9\n"[..], "line 2 is not text"), (b"\n \n", "no words"), (&[b'a'; 201], "longer")]
    {
        assert!(read(bytes).err().unwrap().contains(reason), "{reason}");
    }
}

#[test]
fn greek_final_sigma_is_a_sigma() {
    assert_eq!(AnagramIndex::new(read("ΣΟΦΑ\nΦΑΟΣ".as_bytes()).unwrap()).exact("σοφα"), ["σοφα", "φαος"]);
}

#[test]
fn wordnet_gives_the_commonest_sense_of_plain_and_inflected_words() {
    let wordnet = wordnet();
    for (word, start) in [
        ("listen", "(v.) hear with intention"),
        ("inlets", "inlet (n.) an arm off of a larger body of water"),
        ("mice", "mouse (n.) any of numerous small rodents"),
        ("went", "go (v.) change location"),
        ("bees", "bee (n.)"),
        ("seed", "(n.)"),
        ("evening", "(n.) the latter part of the day"),
        ("ice cream", "(n.) frozen dessert"),
        ("are", "(v.)"),
        ("the", "(det.)"),
    ] {
        let definition = wordnet.define(word).unwrap_or_default();
        assert!(definition.starts_with(start), "{word}: {definition}");
    }
    assert_eq!(wordnet.define("zzxq"), None);
}

#[test]
fn a_glossary_defines_the_built_in_list_as_wordnet_does() {
    let wordnet = wordnet();
    let list = WordList::built_in();
    let glossary = Definitions::from_glossary(&wordnet.glossary(list.words())).unwrap();
    let defined =
        list.words().inspect(|w| assert_eq!(glossary.define(w), wordnet.define(w))).filter_map(|w| glossary.define(w));
    assert!(defined.count() * 100 > list.words().count() * 93);
}

#[test]
fn the_stand_in_gives_synonyms() {
    assert!(Definitions::Synonyms.define("silent").unwrap().contains("mute"));
    assert!(Definitions::Synonyms.define("inlets").unwrap().starts_with("inlet: "));
}

fn read_hunspell(dic: &[u8], aff: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("xx.dic"), dic).unwrap();
    std::fs::write(folder.path().join("xx.aff"), aff).unwrap();
    WordList::read(&folder.path().join("xx.dic")).unwrap().text().replace('\n', " ")
}

#[test]
fn a_hunspell_dictionary_without_its_affixes_gives_its_stems() {
    let list = read(b"4\n\tA comment\nlisten/SDG\nice cream/M po:noun\nand\\/or\tst:x\nsilent\n").unwrap();
    assert_eq!(list.text(), "and/or\nice cream\nlisten\nsilent");
    assert_eq!(read(b"4\nand/or").unwrap().text(), "4\nand/or");
}

#[test]
fn a_hunspell_dictionary_is_spelt_out_by_its_affixes() {
    let aff = b"SET ISO8859-1\nNEEDAFFIX n\nONLYINCOMPOUND o\nFORBIDDENWORD f\n\
        PFX U Y 1\nPFX U 0 un .\n\
        SFX S Y 2\nSFX S y ies [^aeiou]y\nSFX S 0 s [^y]\n\
        SFX R N 1\nSFX R 0 er/S .\n";
    let dic = b"6\ntry/SU\ncaf\xe9/S\ntalk/RUn\nwork/So\nsheep/S\nsheeps/f\n";
    assert_eq!(read_hunspell(dic, aff), "café cafés sheep talker talkers tries try untalk untries untry");
    for (aff, flags) in [
        ("FLAG long\nSFX Aa Y 1\nSFX Aa 0 s\nSFX aB Y 1\nSFX aB 0 x", "AaBb"),
        ("FLAG num\nSFX 12 Y 1\nSFX 12 0 s\nSFX 1 Y 1\nSFX 1 0 x", "7,12"),
        ("AF 2\nAF X\nAF S\nSFX S Y 1\nSFX S 0 s\nSFX X Y 1\nSFX X 0 x", "2"),
    ] {
        assert_eq!(read_hunspell(format!("1\ncat/{flags}").as_bytes(), aff.as_bytes()), "cat cats");
    }
}
