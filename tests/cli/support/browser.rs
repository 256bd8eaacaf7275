//! Headless Chromium, driven over WebDriver.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use base64::Engine;
use serde_json::{Value, json};

use super::{Folder, Running, await_that, free_port, list, pause_since};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: String,
    _driver: Running,
}

/// Gives the reply's value, or its error.
fn post(url: &str, body: Value) -> Result<Value, Value> {
    let reply = ureq::post(url).config().http_status_as_error(false).proxy(None).build().send_json(body);
    let value = reply.unwrap().body_mut().read_json::<Value>().unwrap()["value"].take();
    if value["error"].is_string() { Err(value) } else { Ok(value) }
}

/// What can be clicked now, and has this text.
fn labelled(label: &str) -> String {
    let kinds = "self::a or self::button or self::option or self::summary";
    format!(
        "//*[{kinds}][.='{label}'][not(@aria-disabled or @aria-busy)][not(ancestor::form[parent::details[not(@open)]])]"
    )
}

impl Browser {
    pub fn start() -> Browser {
        let port = free_port();
        let mut driver = Running::start(Command::new("chromedriver").arg(format!("--port={port}")));
        while !driver.read_stdout_line().contains("started successfully") {}
        let arguments = [
            "--headless",
            // The tests run as root, if only in a namespace, and there the sandbox refuses to start.
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--host-resolver-rules=MAP remote.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
            "--no-proxy-server",
        ];
        let wishes = json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let url = format!("http://127.0.0.1:{port}/session");
        let id = post(&url, json!({"capabilities": {"alwaysMatch": wishes}})).unwrap()["sessionId"].take();
        let browser = Browser { session: format!("{url}/{}", id.as_str().unwrap()), _driver: driver };
        browser.resize(1280, 800);
        browser
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), body).unwrap()
    }

    #[track_caller]
    pub fn devtools(&self, command: &str, params: Value) -> Value {
        self.call("goog/cdp/execute", json!({"cmd": command, "params": params}))
    }

    pub fn resize(&self, width: u32, height: u32) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size);
    }

    pub fn open(&self, url: &str) {
        self.call("url", json!({"url": url}));
    }

    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.call("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub fn text(&self) -> String {
        self.eval("document.body.innerText").as_str().unwrap().into()
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        self.await_value(&format!("document.body.innerText.includes({text:?})"), json!(true));
    }

    /// A failure shows the page's text.
    #[track_caller]
    pub fn await_value(&self, expression: &str, wanted: Value) {
        let began = Instant::now();
        while self.eval(expression) != wanted {
            assert!(
                began.elapsed().as_secs() < 40,
                "{expression} is {}, not {wanted}:\n{}",
                self.eval(expression),
                self.text()
            );
            pause_since(began);
        }
    }

    /// Opens a tab, and goes on in that.
    pub fn new_tab(&self, url: &str) {
        let handle = self.call("window/new", json!({"type": "window"}))["handle"].take();
        self.call("window", json!({"handle": handle}));
        self.open(url);
    }

    /// `back` or `refresh`.
    pub fn navigate(&self, how: &str) {
        self.call(how, json!({}));
    }

    /// Tries until the element is there and stays for long enough.
    #[track_caller]
    fn act(&self, xpath: &str, action: &str, body: Value) {
        await_that(&format!("{xpath} takes a {action}"), || {
            post(&format!("{}/element", self.session), json!({"using": "xpath", "value": xpath}))
                .and_then(|found| {
                    let element = found[ELEMENT].as_str().unwrap();
                    post(&format!("{}/element/{element}/{action}", self.session), body.clone())
                })
                .is_ok()
        });
    }

    /// A link, button or choice, by its text.
    #[track_caller]
    pub fn click(&self, label: &str) {
        self.act(&labelled(label), "click", json!({}));
    }

    /// With a pause in between, in which the page may change under the pointer.
    #[track_caller]
    pub fn double_click(&self, label: &str) {
        let find = format!("document.evaluate({:?}, document, null, 9).singleNodeValue", labelled(label));
        self.await_value(&format!("!!{find}"), json!(true));
        let middle = self
            .eval(&format!("(one => (one.scrollIntoView({{block: 'center'}}), one.getBoundingClientRect()))({find})"));
        let [x, y] = ["x", "y"].map(|axis| middle[axis].as_f64().unwrap() + 10.0);
        for count in [1, 2] {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": count});
                self.devtools("Input.dispatchMouseEvent", event);
            }
            self.await_value("!document.querySelector('button[aria-busy]')", json!(true));
        }
    }

    /// Clicks, and waits for the file in the folder `got`.
    #[track_caller]
    pub fn download_into(&self, folder: &Folder, label: &str, name: &str) {
        self.devtools("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": folder.path("got")}));
        self.click(label);
        await_that(&format!("{name} has come"), || {
            folder.path("got").join(name).metadata().is_ok_and(|file| file.len() > 0)
        });
    }

    pub fn upload(&self, name: &str, file: &Path) {
        self.act(&format!("//*[@name='{name}']"), "value", json!({"text": file}));
    }

    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        let xpath = format!("//*[@name='{name}']");
        self.act(&xpath, "clear", json!({}));
        self.act(&xpath, "value", json!({"text": text}));
    }

    /// Into whatever has the focus.
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.call("actions", json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}));
    }

    /// In the canvas's middle. A drag of nothing is a click.
    pub fn drag(&self, right: i32) {
        let canvas = self.eval("document.querySelector('canvas')");
        let to = |x| json!({"type": "pointerMove", "origin": canvas, "x": x, "y": 0});
        let button = |kind| json!({"type": kind, "button": 0});
        let moves = [to(0), button("pointerDown"), to(right), button("pointerUp")];
        self.call("actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": moves}]}));
    }

    /// Leaves pictures for people to look at in `target/tmp/pages`, and checks the contrast, and that a narrow window is enough.
    #[track_caller]
    pub fn photograph(&self, name: &str) {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pages");
        std::fs::create_dir_all(&folder).unwrap();
        for (look, width, scheme) in [("narrow", 380, "dark"), ("wide", 1280, "light")] {
            let features = [json!({"name": "prefers-color-scheme", "value": scheme})];
            self.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
            self.resize(width, 1000);
            await_that("the theme follows", || self.eval("document.documentElement.dataset.theme") == scheme);
            let png = self.devtools("Page.captureScreenshot", json!({}));
            let png = base64::prelude::BASE64_STANDARD.decode(png["data"].as_str().unwrap()).unwrap();
            std::fs::write(folder.join(format!("{name}-{look}.png")), png).unwrap();
            assert_eq!(self.eval("document.documentElement.scrollWidth <= innerWidth"), true, "{name} is too wide");
            assert_eq!(
                self.eval(include_str!("low_contrast.js").split_once("\n\n").unwrap().1),
                json!([]),
                "{name}, {scheme}"
            );
        }
    }

    /// Exceptions, and whatever the content security policy has blocked.
    #[track_caller]
    pub fn assert_no_errors(&self) {
        let entries = self.call("se/log", json!({"type": "browser"}));
        assert!(list(&entries).iter().all(|entry| entry["source"] == "network"), "{entries:#}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = ureq::delete(&self.session).config().proxy(None).build().call();
    }
}
