//! A chat endpoint on loopback, which says what it is told to.

use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::notify::stand_in::{Request, read};

type Responder = Box<dyn Fn(&Request) -> String + Send>;

pub(crate) struct Model {
    pub(crate) url: String,
    shared: Arc<(Mutex<State>, Condvar)>,
}

struct State {
    requests: Vec<Request>,
    respond: Responder,
    is_stalled: bool,
}

impl Model {
    /// It approves until it is told otherwise.
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let respond = Box::new(|_: &Request| completion(&opinion(true, "low", "approve")));
        let shared = Arc::new((
            Mutex::new(State { requests: Vec::new(), respond, is_stalled: false }),
            Condvar::new(),
        ));
        let this =
            Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), shared: shared.clone() };
        thread::spawn(move || {
            for (mut stream, shared) in listener.incoming().flatten().zip(std::iter::repeat(shared)) {
                thread::spawn(move || {
                    let Some(request) = read(&stream) else { return };
                    let mut state = shared.0.lock().unwrap();
                    state.requests.push(request.clone());
                    let response =
                        (shared.1.wait_while(state, |state| state.is_stalled).unwrap().respond)(&request);
                    let _ = stream.write_all(response.as_bytes());
                });
            }
        });
        this
    }

    pub(crate) fn responds(&self, respond: impl Fn(&Request) -> String + Send + 'static) {
        self.shared.0.lock().unwrap().respond = Box::new(respond);
    }

    pub(crate) fn says(&self, content: &str) {
        let response = completion(content);
        self.responds(move |_| response.clone());
    }

    /// While it stalls, it takes requests and answers none.
    pub(crate) fn stalls(&self, is_stalled: bool) {
        self.shared.0.lock().unwrap().is_stalled = is_stalled;
        self.shared.1.notify_all();
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.shared.0.lock().unwrap().requests.clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.requests().len()
    }

    /// What the latest request put to it.
    pub(crate) fn case(&self) -> Value {
        let request = self.requests().pop().unwrap();
        let quoted = request.text("/messages/1/content").strip_prefix("<case>\n").unwrap();
        serde_json::from_str(quoted.strip_suffix("\n</case>").unwrap()).unwrap()
    }
}

pub(crate) fn opinion(aligned: bool, risk: &str, decision: &str) -> String {
    json!({ "reasoning": "As I see it.", "aligned": aligned, "risk": risk, "decision": decision }).to_string()
}

pub(crate) fn completion(content: &str) -> String {
    let message = json!({ "role": "assistant", "content": content });
    response(
        200,
        &json!({ "choices": [{ "message": message }], "usage": { "total_tokens": 700 } }).to_string(),
    )
}

pub(crate) fn response(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}
