//! With Debian's DITA-OT, and with a script in place of a current one, which is not packaged.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Folder, Running, web};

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
