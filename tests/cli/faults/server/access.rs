//! Who is shown the token, and where the server listens.

use crate::support::{Folder, Server, http};

#[test]
fn the_token_is_shown_only_on_a_terminal_or_on_request() {
    let folder = Folder::new();
    let said = folder.sh("anagrammer serve --port 0 >log 2>&1 &
        until grep -qs 'anagrammer ui' log; do sleep 0.01; done; anagrammer ui >link; kill $!; wait; cat log");
    let read = |name| std::fs::read_to_string(folder.state().join(name)).unwrap().trim().to_string();
    assert!(said.contains("stopping") && !said.contains(&read("token")), "{said}");
    assert_eq!(folder.read("link"), format!("{}/#token={}\n", read("address"), read("token")));
    folder.run("ui").exits(1, "cannot reach");

    let shown = folder.sh("script -qfc 'echo $$ >pid; exec anagrammer serve --port 0' /dev/null >screen </dev/null &
        until grep -qs Open screen; do sleep 0.01; done; kill $(cat pid); wait; cat screen");
    assert!(shown.contains(&format!("#token={}", read("token"))), "{shown}");
}

#[test]
fn a_name_listens_only_on_its_own_address() {
    let folder = Folder::new();
    // To us this is a name. The resolver makes 127.0.0.2 of it, without asking anyone.
    let server = Server::start(&folder, "--address 127.2");
    let answers = |ip: &str| http(&format!("{ip}:{}", server.port()), "GET /health", "", "").is_some();
    assert_eq!([answers("127.0.0.2"), answers("127.0.0.3")], [true, false]);
    folder.run("submit --wait -- seq 10000").ok();
    Folder::new().run("serve --port 0 --address 'no such name'").exits(2, "--address no such name");
}
