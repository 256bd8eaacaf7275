//! Annotators and consumers.

use serde_json::Value;

use crate::support::{Folder, list};

fn annotations(folder: &Folder, annotator: &str, text: &str) -> Vec<Value> {
    folder.sh("rm -rf jsonOutput");
    folder.write_settled("files/a.txt", text);
    folder.write("one.yml", format!("collectionreader: {{class: FolderReader, folders: files}}\nannotators: [{annotator}]\nconsumers: [json.AllAnnotationsJsonConsumer]"));
    folder.run("pipeline one.yml --until-idle").ok();
    list(&serde_json::from_str::<Value>(&folder.sh("cat jsonOutput/*")).unwrap()["annotations"]).to_vec()
}

#[test]
fn each_annotator_finds_its_own_and_no_more() {
    let folder = Folder::new();
    folder.write("terms.txt", "\u{feff}New York, NYC\r\n\r\nyork\r\nÉcole\r\n東京\r\nC++\r\n");
    for (annotator, text, values) in [
        (
            "regex.Email",
            "To <a.b+c@mail.example.museum>, zoë@example.org. Not a@b or @x.org",
            "a.b+c@mail.example.museum|zoë@example.org",
        ),
        (
            "regex.Url",
            "(See https://example.org/a_(b)?c=1, or www.example.org.) Not http://",
            "https://example.org/a_(b)?c=1|www.example.org",
        ),
        ("regex.IpV4", "10.0.0.1, 256.1.1.1, 1.2.3.4.5 and 192.168.1.255.", "10.0.0.1|192.168.1.255"),
        (
            "regex.Telephone",
            "Tel: 01234 567890, +44 (0)20 7946 0958 or (555) 010-4477. Not 2024-01-02, tel 12 or 12345678.",
            "01234 567890|+44 (0)20 7946 0958|(555) 010-4477",
        ),
        (
            "regex.Telephone",
            "On telephone no. (+44)1632 960123, or tel 0808-157-0192.",
            "(+44)1632 960123|0808-157-0192",
        ),
        (r"{class: regex.Custom, pattern: '\<\Qa.b\E\h+c\>'}", "<a.b \tc> <axb c> <a.bfc>", "<a.b \tc>"),
        (
            "{class: gazetteer.List, terms: [san jose, Tunis, city, chairman], plural: true}",
            "San Joses, Tunises, cities, chairmen and Tunis",
            "San Joses|Tunises|cities|chairmen|Tunis",
        ),
        ("{class: gazetteer.List, terms: ['x, a b'], exactWhitespace: true}", "a b a  b a\tb a\nb", "a b"),
        ("{class: gazetteer.List, terms: [a b], exactWhitespace: false}", "a b a  b a\tb a \nb", "a b|a  b|a\tb"),
        ("regex.Money", "$1,200.50, £3m, 40 euros and EUR 5 more; not 7 mangoes", "$1,200.50|£3m|40 euros|EUR 5"),
        (r"{class: regex.Custom, pattern: '(?<!x)id-(\d+)', group: 1, type: Person}", "ID-7 xid-8", "7"),
        (
            "{class: gazetteer.List, terms: [no, 007, 1.10, Jo], caseSensitive: 'true'}",
            "no No 007 7 1.10 1.1 John",
            "no|007|1.10",
        ),
        (
            "{class: gazetteer.File, fileName: terms.txt}",
            "new\n  YORK's yorkshire éCOLE 在東京 c++",
            "new\n  YORK|YORK|éCOLE|東京|c++",
        ),
    ] {
        let found = annotations(&folder, annotator, text);
        assert_eq!(
            Vec::from_iter(found.iter().map(|entity| entity["value"].as_str().unwrap())).join("|"),
            values,
            "{annotator}"
        );
    }
    let sums = annotations(
        &folder,
        "regex.Money",
        "$1,200.50, £1.1m, 1.234,5 €, 5 000 EUR, C$5B, €1.200, €0,125, in 2020 EUR 300",
    );
    assert_eq!(
        Vec::from_iter(sums.iter().map(|sum| format!("{} {}", sum["amount"], sum["currency"]))),
        [
            r#"1200.5 "USD""#,
            r#"1100000.0 "GBP""#,
            r#"1234.5 "EUR""#,
            r#"5000.0 "EUR""#,
            r#"5000000000.0 "CAD""#,
            r#"1200.0 "EUR""#,
            r#"0.125 "EUR""#,
            r#"300.0 "EUR""#
        ]
    );
}

#[test]
fn annotators_keep_to_what_is_marked_as_text() {
    let folder = Folder::new();
    // It has no `#!` line.
    folder.write(
        "mark",
        r#"exec sed -u 's/"annotations":\[/&{"class":"uk.gov.dstl.baleen.types.language.Text","begin":8,"end":99}/'"#,
    );
    folder.sh("chmod +x mark");
    for (more, begins) in [("", &[8][..]), (", wholeDocument: true", &[3, 8])] {
        let annotators =
            format!("{{class: Program, command: [./mark, x]}}, {{class: gazetteer.List, terms: café{more}}}");
        let found = annotations(&folder, &annotators, "😀 café café");
        assert_eq!(Vec::from_iter(found[1..].iter().map(|entity| entity["begin"].as_u64().unwrap())), begins);
    }
}

#[test]
fn a_program_annotates_and_one_that_hangs_or_is_missing_is_named() {
    let folder = Folder::new();
    folder.write("add.py", "import json, sys\nfor line in sys.stdin:\n    d = json.loads(line)\n    d['annotations'].append({'class': 'org.x.Y', 'value': d['text'].upper()})\n    print(json.dumps(d))\n");
    assert_eq!(annotations(&folder, "{class: Program, command: python3 add.py}", "é")[0]["value"], "É");
    let with = |annotator: &str| {
        folder.write("one.yml", format!("collectionreader: {{class: FolderReader, folders: files}}\nannotators: [{{class: Program, {annotator}}}]"));
        folder.run("pipeline one.yml --until-idle")
    };
    with("command: [sleep, 600], timeout: 50ms").exits(1, "gave no answer");
    with("command: [no-such-program, x]").exits(1, "cannot start no-such-program");
    with("command: no-such-program").exits(1, "cannot start no-such-program");
    assert_eq!(folder.read("one.dead.jsonl").lines().count(), 1);
}

#[test]
fn a_document_that_kills_its_copy_or_is_refused_is_set_aside_and_an_extra_line_loses_none() {
    let folder = Folder::new();
    folder.write_documents(0..6);
    folder.write("odd.sh", r#"while read -r line; do case $line in
        *user1@*) kill -9 $PPID;; *user2@*) echo "$line"; echo "$line";; *user4@*) echo "{\"error\": \"no\", ${line#?}";; *) echo "$line";; esac; done"#);
    folder.write("one.yml", "collectionreader: {class: FolderReader, folders: files}\nannotators: [{class: Program, command: [sh, odd.sh]}]\nconsumers: [EntityCount]");
    folder.run("pipeline one.yml --until-idle").exits(1, "2 dead-lettered");
    assert!(folder.distinct() == 4 && folder.read("one.dead.jsonl").contains("3 copies have died on it"));
}

#[test]
fn a_page_keeps_text_as_text_and_namesakes_apart() {
    let folder = Folder::new();
    folder.write_settled("files/a/<b>.txt", "<script> 😀 a@example.org");
    folder.write_settled("files/b/<b>.txt", "other");
    folder.write(
        "one.yml",
        "collectionreader: {class: FolderReader, folders: files}\nannotators: [regex.Email]\nconsumers: [Html5]",
    );
    folder.run("pipeline one.yml --until-idle").ok();
    let pages = folder.sh("cat html/*");
    assert!(
        pages.contains("&lt;script&gt; 😀 <span")
            && pages.contains(">a@example.org</span></main>")
            && pages.contains("other")
            && !pages.contains("<b>")
    );
}
