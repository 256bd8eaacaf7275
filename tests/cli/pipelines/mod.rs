//! `anagrammer pipeline`.

mod brokers;
mod components;
mod configuration;
mod folders;
mod placement;
mod totals;
mod transports;
mod unix;

use std::collections::BTreeSet;
use std::time::SystemTime;

use crate::support::Folder;

impl Folder {
    /// As old as files are that nobody is still writing.
    fn write_settled(&self, name: &str, text: impl AsRef<[u8]>) {
        self.write(&format!("{name}.new"), text);
        std::fs::File::open(self.path(&format!("{name}.new"))).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        std::fs::rename(self.path(&format!("{name}.new")), self.path(name)).unwrap();
    }

    /// Each has one address, made of its number.
    pub fn write_documents(&self, numbers: std::ops::Range<usize>) {
        self.sh("mkdir -p files");
        for number in numbers {
            self.write_settled("draft", format!("Write to user{number}@example.org soon."));
            std::fs::rename(self.path("draft"), self.path(&format!("files/{number}.txt"))).unwrap();
        }
    }

    /// The sources in `entityCount.tsv`, in order.
    fn counted(&self) -> Vec<String> {
        let lines = std::fs::read_to_string(self.path("entityCount.tsv")).unwrap_or_default();
        lines.lines().filter_map(|line| Some(line.split_once('\t')?.0.into())).collect()
    }

    fn distinct(&self) -> usize {
        BTreeSet::from_iter(self.counted()).len()
    }

    /// A reader and three receivers, as in Baleen's guide to scaling. The receivers are declared first.
    pub fn write_pipelines(&self, transport: &str, keys: &str, stages: &str) {
        let class = format!("uk.gov.dstl.baleen.transports.{}.{transport}Transport", transport.to_lowercase());
        self.write("reader.yml", format!("{keys}\ncollectionreader:\n  class: FolderReader\n  folders:\n  - ./files\n\nconsumers:\n  - {class}Sender\n"));
        self.write("processor.yml", format!("{keys}\ncollectionreader:\n  class: {class}Receiver\n\n{stages}\n"));
        self.write("config.yml", "Pipelines:\n- name: receiver\n  multiplicity: 3\n  file: ./processor.yml\n- name: sender\n  file: ./reader.yml\n");
    }
}

#[test]
fn the_example_runs_from_another_folder() {
    let folder = Folder::new();
    folder.sh("cp -rp $EXAMPLES/pipeline example; rm -rf example/html");
    let ran = folder
        .run("pipeline example/config.yml --until-idle")
        .exits(0, "annotator: 2 documents\n0 skipped, 0 dead-lettered");
    assert!(
        ran.out.contains("\tValue: €1.2m\n\tType: uk.gov.dstl.baleen.types.common.Money\n\tSpan: 28 -> 33\n"),
        "{}",
        ran.out
    );
    assert!(
        folder
            .sh("cat example/html/travel.txt-*.html")
            .contains(r#"<span class="baleen Location" title="Location">New York</span>"#)
    );
}
