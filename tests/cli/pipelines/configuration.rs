use crate::support::Folder;

#[test]
fn a_mistake_is_named_with_its_file_and_the_nearest_valid_name() {
    let folder = Folder::new();
    folder.write_documents(0..1);
    for (keys, stages, status, saying) in [
        (
            "",
            "annotators: [regex.Emial]",
            2,
            "processor.yml: annotators: unknown class \"regex.Emial\"; the nearest is \"regex.Email\"",
        ),
        ("", "anotators: [regex.Email]", 2, "processor.yml: unknown key \"anotators\"; the nearest is \"annotators\""),
        (
            "",
            "annotators: [{class: regex.Custom, patern: a}]",
            2,
            "regex.Custom: unknown key \"patern\"; the nearest is \"pattern\"",
        ),
        ("", "annotators: [{class: gazetteer.List, terms: a, type: Persn}]", 2, "the nearest is \"Person\""),
        (
            "",
            "annotators: [{class: regex.Custom, pattern: a, type: uk.gov.dstl.baleen.types.semantic.Relation}]",
            2,
            "not a type of entity",
        ),
        ("Annotators: [regex.Url]", "annotators: [regex.Email]", 2, "annotators is there twice"),
        ("", "annotators: [gazetteer.File]", 2, "gazetteer.txt"),
        ("", "consumers: [print.Entity]", 2, "the nearest is \"print.Entities\""),
        ("", "include: processor.yml", 2, "does a file include itself?"),
        ("", "consumers: [RedisTransportSender]", 2, "it sends to the queue that it reads"),
        ("redis: {prot: 1}", "", 2, "unknown key \"redis.prot\"; the nearest is \"redis.port\""),
        ("redis: {port: many}", "", 2, "redis.port cannot be \"many\""),
        ("redis: {port: 1}", "", 1, "processor.yml: cannot use the broker at localhost:1 (redis.host, redis.port)"),
    ] {
        folder.write_pipelines("Redis", keys, stages);
        folder.run("pipeline config.yml").exits(status, saying);
    }
    folder.write("config.yml", "pipelines: [{file: reader.yml, multiplicty: 2}]");
    folder
        .run("pipeline config.yml")
        .exits(2, "config.yml: pipeline 1: unknown key \"multiplicty\"; the nearest is \"multiplicity\"");
    folder.write_pipelines("Memory", "", "");
    folder.run("pipeline reader.yml").exits(2, "no pipeline here receives");
    folder.run("pipeline config.yml --master 127.0.0.1:1").exits(2, "does not reach across hosts");
    folder.run("pipeline config.yml --capacity 0.3").exits(2, "4 copies need");
    folder.sh("rm -r files");
    folder.run("pipeline config.yml").exits(2, "reader.yml: folders: cannot read");
}

#[test]
fn includes_inline_pipelines_and_letter_case_work() {
    let folder = Folder::new();
    folder.write_documents(0..1);
    folder.write("common.yml", "- REGEX.email\n");
    let inline = "CollectionReader: {Class: folderreader, Folders: files}\n      annotators: [{include: common.yml}]\n      consumers: [print.Entities]";
    folder.write(
        "config.yml",
        format!("\u{feff}web: {{port: 6413}}\npipelines:\n  - config: |\n      {inline}\n").replace('\n', "\r\n"),
    );
    assert!(folder.run("pipeline config.yml --until-idle").exits(0, "web is Baleen's own").out.contains("user0@"));
}

#[test]
fn every_shape_of_baleens_configuration_works() {
    const READER: &str = "collectionreader: {class: FolderReader, folders: files}\n";
    const PRINT: &str = "consumers: [print.Entities]\n";
    let folder = Folder::new();
    folder.write_settled("files/a.txt", "a@example.org www.example.org 10.0.0.1");
    folder.write("reader.yml", READER);
    folder.write("email.yml", "- regex.Email");
    folder.write("url.yml", "class: regex.Url");
    folder.write("ip.yml", "class: regex.IpV4");
    folder.write("empty.yml", "# Nothing yet.");
    folder.write("parts/nested.yml", "- include:\n  - email.yml\n  - near.yml\n- regex.IpV4");
    folder.write("parts/near.yml", "regex.Url");
    let all = "annotators: [regex.Email, regex.Url, regex.IpV4]\n";
    let quoted = format!("\n{READER}{all}{PRINT}").replace('\n', "\\n\n");
    for config in [
        format!("{READER}{PRINT}annotators:\n- include: [email.yml, empty.yml, url.yml, ip.yml]"),
        format!("{READER}{PRINT}annotators: {{include: [email.yml, url.yml, ip.yml]}}"),
        format!("include: reader.yml\n{PRINT}annotators:\n- include: parts/nested.yml"),
        format!("{PRINT}{all}collectionreader:\n\tclass: FolderReader\n\tfolders:\n\t\t- files"),
        format!(
            "{PRINT}{all}history.class: x\ncollectionreader: [{{class: FolderReader, folders: files, contentExtractor: x}}]"
        ),
        format!("{PRINT}{all}folders: files\ncollectionreader: {{class: FolderReader, folders: }}"),
        format!("pipelines:\n- name: quoted\n  config: \"{quoted}\""),
    ] {
        folder.write("config.yml", &config);
        let ran = folder.run("pipeline config.yml --until-idle");
        assert!(ran.status == 0 && ran.out.matches("Value:").count() == 3, "{config}\n{}{}", ran.out, ran.err);
    }
}
