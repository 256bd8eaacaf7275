//! The REST API, as a client other than ours sees it.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::support::{Folder, Server, http, list};

fn references<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    found.extend(value["$ref"].as_str());
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(list(value)).for_each(|child| references(child, found));
}

#[test]
fn every_documented_route_exists_and_needs_the_token() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let (_, document) = server.call("GET /api/v1/openapi.json", "");
    let mut routes =
        vec!["GET /metrics".to_string(), "GET /cthulhu/jobs".into(), "GET /executor/jobs/1/inputs/0".into()];
    for (path, methods) in document["paths"].as_object().unwrap() {
        routes.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|method| format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""))),
        );
    }
    assert!(routes.len() > 15);
    for route in routes {
        assert_eq!(http(&server.address, &route, "Authorization: Bearer 0.wrong\r\n", "").unwrap().0, 401, "{route}");
    }
    assert_eq!(http(&server.address, "GET /health", "", "").unwrap().0, 200);

    let mut found = Vec::new();
    references(&document, &mut found);
    assert!(
        !found.is_empty() && found.iter().all(|reference| document.pointer(&reference[1..]).is_some()),
        "{found:?}"
    );
}

#[test]
fn jobs_are_paged_counted_and_announced() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let mut events = BufReader::new(std::net::TcpStream::connect(&server.address).unwrap());
    write!(
        events.get_ref(),
        "GET /api/v1/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n\r\n",
        server.token
    )
    .unwrap();
    events.read_line(&mut String::new()).unwrap();

    assert_eq!(
        server.call("POST /api/v1/jobs", &json!(vec![json!({"command": ["true"]}); 5]).to_string()).1["ids"],
        json!([1, 2, 3, 4, 5])
    );
    let is_success = |line: String| line.contains(r#""id":5,"name":"true""#) && line.contains(r#""state":"succeeded""#);
    assert!(events.lines().map(Result::unwrap).any(is_success));
    folder.run("wait 1 2 3 4").ok();
    let page = |query: &str| {
        let (_, page) = server.call(&format!("GET /api/v1/jobs?{query}"), "");
        json!([Vec::from_iter(list(&page["jobs"]).iter().map(|job| &job["id"])), page["next"]])
    };
    assert_eq!(
        [page("limit=3"), page("limit=3&before=3"), page("state=failed")],
        [json!([[5, 4, 3], 3]), json!([[2, 1], null]), json!([[], null])]
    );
    assert!(server.text("GET /metrics", "").1.contains("anagrammer_members_finished_total 5\n"));
}

#[test]
fn refusals_are_json_that_names_the_cause() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let blob = "0".repeat(64);
    for (request, body, status, named) in [
        ("GET /api/v1/job", String::new(), 404, "no such route"),
        ("DELETE /api/v1/jobs", String::new(), 405, "method"),
        ("POST /api/v1/jobs", "{".to_string(), 400, "not JSON"),
        ("POST /api/v1/jobs", r#"{"command": ["true"], "cpus": "many"}"#.into(), 400, "cpus"),
        ("POST /api/v1/jobs", r#"{"command": ["true"], "out": ["../x"]}"#.into(), 400, "../x"),
        ("POST /api/v1/jobs", json!({"script": "#".repeat(2 << 20)}).to_string(), 400, "over 1 MiB"),
        (
            "POST /api/v1/jobs",
            json!({"command": ["true"], "files": [{"path": "a", "blob": blob}]}).to_string(),
            400,
            "not been uploaded",
        ),
        (&format!("PUT /api/v1/blobs/{blob}"), "other".into(), 400, "does not have the hash"),
        ("GET /api/v1/jobs/9", String::new(), 404, "no job"),
        ("GET /api/v1/jobs?stat=failed", String::new(), 400, "stat"),
    ] {
        let reply = server.call(request, &body);
        assert!(reply.0 == status && reply.1["error"].as_str().unwrap().contains(named), "{request}: {reply:?}");
    }
    for (request, body, code) in [
        ("GET /api/v1/jobs/9", "", "not_found"),
        ("POST /api/v1/blobs", "5", "bad_request"),
        ("GET /api/v1/job", "", "unknown_route"),
        ("DELETE /api/v1/jobs", "", "method_not_allowed"),
        ("POST /api/v1/jobs", r#"{"command": ["true"], "after": 9}"#, "bad_request"),
        ("GET /api/v1/jobs?stat=failed", "", "bad_request"),
    ] {
        assert_eq!(server.call(request, body).1["code"], code, "{request}");
    }
}

#[test]
fn the_document_says_what_each_route_takes_and_gives() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let (_, document) = server.call("GET /api/v1/openapi.json", "");
    let operation = |method: &str, path: &str| &document["paths"][format!("/api/v1{path}")][method];
    assert!(operation("put", "/blobs/{blob}")["requestBody"]["content"]["application/octet-stream"].is_object());
    let required = ["/jobs", "/jobs/{id}/retry"].map(|path| &operation("post", path)["requestBody"]["required"]);
    assert_eq!(required, [true, false]);
    for (path, methods) in document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| !path.ends_with("workers") && !path.ends_with("pools"))
    {
        assert!(methods["get"].is_null() || methods["get"]["responses"]["200"]["content"].is_object(), "{path}");
    }
}
