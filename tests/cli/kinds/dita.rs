//! With Debian's DITA-OT, and with a script in place of a current one, which is not packaged.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Folder, Running, Server, web};

/// Its `copy` transtype leaves DITA, so it can start a chain.
pub fn stand_in_toolkit(folder: &Folder) {
    let plugins = r#"<plugins><plugin><transtype name="base" abstract="true"/><transtype name="copy"/><transtype name="slow"/></plugin></plugins>"#;
    folder.write("toolkit/config/plugins.xml", plugins);
    folder.write(
        "toolkit/bin/dita",
        "#!/bin/sh\n[ $4 = copy ] || sleep 600\ncp -r \"$(dirname \"$2\")/.\" \"$6\"; echo \"$9\"; cat \"${10#*=}\"\n",
    );
    std::fs::set_permissions(folder.path("toolkit/bin/dita"), PermissionsExt::from_mode(0o755)).unwrap();
}

fn with_guide() -> Folder {
    let folder = Folder::new();
    folder.sh("cp -r $EXAMPLES/guide guide");
    folder
}

#[test]
fn a_chain_runs_across_toolkits_from_an_archive_into_one() {
    let folder = with_guide();
    stand_in_toolkit(&folder);
    folder.sh("zip -qr guide.zip guide");
    let mut chain = folder
        .command("dita jar:guide.zip!/guide/guide.ditamap -f copy,XHTML -D 'note=$(touch x) é' -o site.zip --log log");
    Running::start(chain.env("DITA_HOME", folder.path("toolkit"))).finish().ok();
    assert!(folder.sh("unzip -p site.zip topics/idea.html").contains("is an anagram of"));
    assert!(
        folder
            .read("log")
            .contains("--processing-mode=strict\nnote=\\u0024\\u0024\\u0028touch\\u0020x\\u0029\\u0020\\u00e9\n")
    );
}

#[test]
fn a_map_on_the_web_brings_topics_from_outside_its_folder() {
    let folder = with_guide();
    folder.sh("mkdir guide/maps; sed 's,topics/,../topics/,' guide/guide.ditamap >guide/maps/guide.ditamap");
    let root = folder.path("");
    let url = web::serve(move |request| {
        std::fs::read(root.join(&request.line[5..])).map_or(web::reply(404, "", ""), |file| web::reply(200, "", file))
    });
    folder.run(&format!("dita {url}/guide/maps/guide.ditamap -f xhtml -o site")).ok();
    assert!(
        folder.read("site/topics/idea.html").contains("is an anagram of")
            && folder.path("site/images/letters.svg").exists()
    );
}

#[test]
#[ignore = "long"]
fn a_style_sheet_travels_a_missing_image_is_mentioned_and_tocjs_delivers() {
    let folder = with_guide();
    folder.sh("echo 'p {}' >my.css; rm guide/images/*");
    folder
        .run("dita guide/guide.ditamap -f xhtml -o site -D args.css=my.css -D args.copycss=yes")
        .exits(0, "letters.svg\", which is not there");
    folder.run("dita guide/guide.ditamap -f tocjs -o site").ok();
    assert!(folder.path("site/my.css").exists() && folder.read("site/toc.js").contains("Finding anagrams"));
}

#[test]
fn failures_are_named_and_leave_no_output() {
    let folder = with_guide();
    let dita = |options| folder.run(&format!("dita guide/guide.ditamap -o site {options}"));
    assert!(dita("-f html9").exits(2, "no transtype \"html9\"").err.contains("troff, wordrtf, xhtml"));
    dita("-f xhtml --toolkit guide").exits(1, "no DITA-OT toolkit in");
    dita("-f xhtml --mem 10M").exits(1, "ran out of memory");
    dita("-f xhtml -D output.dir=x").exits(2, "set by the job itself");
    folder.sh("rm guide/topics/finding.dita");
    dita("-f xhtml").exits(1, "topics/finding.dita");
    assert!(!folder.path("site").exists());
}

#[test]
#[ignore = "long"]
fn a_topic_may_be_named_after_an_error_and_filters_may_be_several() {
    let folder = Folder::new();
    let paragraphs = r#"<p audience="a">Apple</p><p audience="b">Berry</p><p audience="c">Cherry</p>"#;
    let doctype = r#"<!DOCTYPE topic PUBLIC "-//OASIS//DTD DITA Topic//EN" "topic.dtd">"#;
    let topic = format!(r#"{doctype}<topic id="t"><title>Help</title><body>{paragraphs}</body></topic>"#);
    folder.write("OutOfMemoryError-DOTJ013E.dita", topic);
    folder.write(
        "help.ditamap",
        r#"<!DOCTYPE map PUBLIC "-//OASIS//DTD DITA Map//EN" "map.dtd"><map><topicref href="OutOfMemoryError-DOTJ013E.dita"/></map>"#,
    );
    for name in ["a", "b"] {
        let filter = format!(r#"<?xml version="1.0"?><val><prop att="audience" val="{name}" action="exclude"/></val>"#);
        folder.write(&format!("{name}.ditaval"), filter);
    }
    folder.run("dita help.ditamap -f xhtml -o site -D args.filter=a.ditaval:@HERE/b.ditaval").ok();
    let page = folder.read("site/OutOfMemoryError-DOTJ013E.html");
    assert_eq!(["Apple", "Berry", "Cherry"].map(|word| page.contains(word)), [false, false, true]);
}

/// The toolkit's stand-in lists the files that have reached the worker.
#[test]
fn what_markdown_and_parameters_name_travels() {
    let folder = Folder::new();
    stand_in_toolkit(&folder);
    let plugin = r#"<plugins><transtype name="list"><param name="brand.logo" type="file"/></transtype></plugins>"#;
    folder.write("toolkit/config/plugins.xml", plugin);
    folder.write(
        "toolkit/bin/dita",
        "#!/bin/sh\ncd \"$(dirname \"$2\")\"; find . -type f | cut -c3- | LC_ALL=C sort >\"$6/list\"\n",
    );
    let travelling = [
        ("a.ditaval", "<val/>"),
        ("b.ditaval", "<val/>"),
        ("custom/fo/custom.xsl", r#"<stylesheet><import href="cfg:fo/x.xsl"/></stylesheet>"#),
        ("img/a b.png", ""),
        ("img/cover.png", ""),
        ("img/html.png", ""),
        ("img/keyed.png", ""),
        ("img/logo.png", ""),
        ("img/page.png", ""),
        ("keys.ditamap", r#"<map><keydef keys="k" href="img/keyed.png"/></map>"#),
        ("look/base.yaml", "cover: {background-image: \"url('../img/cover.png')\"}"),
        ("look/theme.yaml", "extends: base.yaml"),
        ("map.ditamap", r#"<map><topicref href="one.txt" format="markdown"/></map>"#),
        (
            "one.txt",
            "# One\n![](img/a%20b.png) [two][2] [web](https://example.org/) `![](stays.png)`\n\n[2]: two.md#part",
        ),
        ("page.html", "<p><br><img src=img/page.png></p>"),
        ("pdf.xsl", r#"<stylesheet><import href="shared.xsl"/></stylesheet>"#),
        ("shared.xsl", "<stylesheet/>"),
        ("two.md", "# Two\n<img src='img/html.png'> [page](page.html) <jo@example.org> ![](img/absent.png)"),
    ];
    travelling.iter().chain(&[("stays.png", "")]).for_each(|(name, text)| folder.write(name, text));
    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "");
    let parameters = "-D args.filter=a.ditaval:b.ditaval -D args.resources=keys.ditamap -D customization.dir=custom \
        -D args.xsl.pdf=pdf.xsl -D theme=look/theme.yaml -D brand.logo=img/logo.png";
    let ran = folder.run(&format!("dita map.ditamap --submit --toolkit toolkit -f list -o out {parameters}"));
    assert_eq!(ran.exits(0, "absent.png").err.matches("which is not there").count(), 1);
    assert_eq!(Vec::from_iter(folder.read("out/list").lines()), travelling.map(|(name, _)| name));
}
