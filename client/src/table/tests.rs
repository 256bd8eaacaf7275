use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The rows, with bars between their cells. The job has placeholders of the names in `used`.
fn read(text: &str, used: &[&str]) -> Result<Vec<String>, String> {
    let reading = parse(text, &|name| used.contains(&name)).map_err(|error| error.to_string())?;
    Ok(reading.rows.iter().map(|row| Vec::from_iter(row.iter().map(|cell| cell.0.as_str())).join("|")).collect())
}

#[test]
fn a_table_is_the_same_however_it_was_saved() {
    for text in [
        "Sample ID,lr\n\"a, b\",0.10\nc,\n",
        "Sample ID;lr\na, b;0.10\nc;",
        "Sample ID\tlr\na, b\t0.10\nc\t\n\n\n",
        "sep=|\nSample ID|lr\na, b|0.10\nc|\n",
        "\"sep=;\"\nSample ID;lr\na, b;0.10\nc;\n",
        "\n\n\"Sample\nID\" , lr ,,\n\"a, b\", 0.10,,\n,,,\n   \nc,\n,,,\n",
        "Runs, March;\n;\nSample ID;lr\na, b;0.10\nc;\n",
        "Runs\n\nSample ID,lr\n\"a, b\",0.10\nc,\n",
        "# Exported today\n# by us\nSample ID,lr\n\"a, b\",0.10\nc,\n",
        ",Sample ID,lr\n0,\"a, b\",0.10\n1,c,\n",
        ",,Sample ID,,lr\n,,\"a, b\",,0.10\n,,c,,\n",
    ] {
        for used in [&[][..], &["lr"]] {
            assert_eq!(
                read(text, used).as_deref(),
                Ok(&["Sample ID|lr", "a, b|0.10", "c|"].map(String::from)[..]),
                "{text}"
            );
        }
    }
}

#[test]
fn the_placeholders_settle_what_the_shape_leaves_open() {
    let text = "name\nSmith,Jo\nDoe,Al\n";
    assert!(read(text, &[]).unwrap_err().starts_with("line 2 has 2 cells, and the header in line 1 has 1"));
    assert_eq!(read(text, &["name"]).unwrap(), ["name", "Smith,Jo", "Doe,Al"]);
    assert_eq!(read(text, &["Jo"]).unwrap(), ["Smith|Jo", "Doe|Al"]);
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line() {
    for (text, message) in [
        ("a,b\n1,2\n\n\n3\n", "line 5 has 1 cell, and the header in line 1 has 2"),
        ("a,b\n\"1\n1\",2\n3,4,5\n", "line 4 has 3 cells"),
        ("a,b,\n1,2,5\n", "line 2 has a value in column 3, which has no name"),
        ("a,b\n1,\"2\n3,4\n", "line 2 has a quote that is never closed"),
        ("a,b\n1, \"2\"\n", "line 2 has a space before a quote"),
        ("a,b\n1,2\na,b\n3,4\n", "line 3 repeats the header"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4 looks like a row of totals"),
        ("0.1,3\n0.2,4\n", "line 1 has only numbers"),
        ("Runs\na;b\n1;2\n", "line 2 has 2 cells"),
        ("a,b;c\n1,2;3\n", "both commas and semicolons"),
        ("a,b\n,\n", "it has a header in line 1, and no rows"),
        (" \n", "it is empty"),
    ] {
        let error = read(text, &[]).unwrap_err();
        assert!(error.starts_with(message), "{text}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_a_writer_has_quoted_comes_back(
        cells in prop::collection::vec(["x[a1é,;\t\n\" ]{0,5}y", "(z[a1é,;\t\n\" ]{0,5}y)?"], 1..6),
        separator in prop::sample::select(&b",;\t"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["a", "b"]).unwrap();
        cells.iter().for_each(|row| writer.write_record(row).unwrap());
        let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        prop_assert_eq!(&read(&text, &["a"]).unwrap()[1..], Vec::from_iter(cells.iter().map(|row| row.join("|"))));
    }

    #[test]
    fn no_text_makes_the_reader_panic(text in "(sep=)?[a1é,;\t\n\n\"# ]{0,20}", is_used: bool) {
        _ = parse(&text, &|name| is_used && name == "a");
    }
}
