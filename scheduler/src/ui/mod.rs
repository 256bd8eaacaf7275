//! The web UI: plain files, built into the binary.
//!
//! They hold no data, so they need no token. The page keeps the token and sends it in a header, never as a
//! cookie, so another origin's requests carry nothing.

use axum::Router;
use axum::http::header;
use axum::routing::get;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$((concat!("/ui/", $name), include_str!($name))),*] };
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files![
        "style.css",
        "job/style.css",
        "icon.svg",
        "actions.js",
        "address.js",
        "api.js",
        "app.js",
        "dom.js",
        "draft.js",
        "fields.js",
        "format.js",
        "graph.js",
        "layout.js",
        "live.js",
        "log.js",
        "parts.js",
        "uploads.js",
        "job/failures.js",
        "job/member.js",
        "job/members.js",
        "job/output.js",
        "job/page.js",
        "job/pictures.js",
        "job/plot.js",
        "job/results.js",
        "job/rows.js",
        "job/scale.js",
        "job/summary.js",
        "job/usage.js",
        "job/workflow.js",
        "pages/crawl.js",
        "pages/form.js",
        "pages/hosts.js",
        "pages/jobs.js",
        "pages/login.js",
        "pages/overview.js",
        "pages/pipelines.js",
        "pages/queues.js",
        "pages/schedules.js",
    ];
    let mut router = Router::new();
    for (path, text) in files.into_iter().chain([("/", include_str!("index.html"))]) {
        let content_type = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router = router.route(path, get(async move || (headers, text)));
    }
    router
}
