//! Workflows give the same files wherever they run.

use super::Source;

on_sources!([local, workers, slurm] + long [mesos, ssh]: files_flow_between_steps);
on_sources!([local, workers] + long [mesos, slurm, ssh]: a_wildcard_feeds_the_next_step);

fn files_flow_between_steps(source: &mut Source) {
    let options = source.run_options();
    source.hide_folder();
    let folder = &source.folder;
    folder.sh("cp $EXAMPLES/flow.yml .");
    folder.write("raw/a b.txt", "one");
    folder.write("raw/it's [1]*.txt", "one two");
    folder.write("raw/z.txt", "one two three");
    let run = format!("run {options} --file flow.yml");
    folder.run(&run).exits(0, "7 succeeded");
    assert_eq!([folder.read("total.txt"), folder.read("clean/a b.txt")], ["1\n2\n3\n", "ONE"]);

    folder.sh("rm raw/z.txt");
    folder.run(&run).exits(0, "(clean/z.txt, count/z.n)");
    assert_eq!([folder.read("total.txt"), folder.read(".anagrammer-aside/count/z.n.~1~")], ["1\n2\n", "3\n"]);
}

fn a_wildcard_feeds_the_next_step(source: &mut Source) {
    let options = source.run_options();
    source.hide_folder();
    let folder = &source.folder;
    folder.write(
        "flow.yml",
        r#"
- {name: total, in: ["count/*.n"], out: [total.txt], shell: true, command: ["cat count/*.n >total.txt"]}
- {name: count, each: "parts/*", in: ["{}"], out: ["count/{/}.n"], shell: true, command: ["wc -w <{} >count/{/}.n"]}
- {name: split, in: [text], out: ["parts/*"], command: [split, -l1, text, parts/]}
"#,
    );
    for (text, total) in [("a\nb c\nd e f\n", "1\n2\n3\n"), ("b c\n", "2\n")] {
        folder.write("text", text);
        folder.run(&format!("run {options} --resume --file flow.yml")).ok();
        assert_eq!(folder.read("total.txt"), total);
    }
}
