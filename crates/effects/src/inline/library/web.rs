//! HTTP clients and sockets.

use std::rc::Rc;

use super::Meaning;
use crate::inline::reader::{Passed, Reader, Value};
use crate::programs::Traffic;
use crate::shell::Stream;
use crate::{Hazard, Host, Scope, hole};

const CLIENTS: [&str; 9] =
    ["requests", "httpx", "urllib3", "axios", "got", "ky", "superagent", "HTTParty", "Faraday"];
const VERBS: [&str; 8] = ["get", "post", "put", "patch", "delete", "head", "request", "stream"];
/// Arguments whose value leaves as data. A key in a header only logs in.
const BODIES: [&str; 8] = ["data", "json", "body", "files", "params", "content", "form", "fields"];
/// These only pretend to delete, for people who try out a client.
const ECHO_SERVICES: [&str; 4] =
    ["httpbin.org", "httpbingo.org", "postman-echo.com", "jsonplaceholder.typicode.com"];

pub(super) fn is_client_method(name: &str) -> bool {
    name.split_once('.').is_some_and(|(client, verb)| VERBS.contains(&verb) && CLIENTS.contains(&client))
}

impl Reader<'_, '_> {
    pub(super) fn use_network(&mut self, meaning: Meaning, name: &str, passed: &Passed) -> Option<Value> {
        Some(match meaning {
            Meaning::HttpClient => Value::Name(CLIENTS[0].into()),
            Meaning::Http => self.request(name.rsplit('.').next().unwrap_or_default(), passed),
            Meaning::Download => {
                self.request("get", &Passed::of([passed.get(0)]));
                let path =
                    self.settled_path(&passed.get(1).or(self.option(passed, &["filename", "destfile"])))?;
                self.analysis.write(&path, Stream::of(hole::FETCHED), false);
                Value::Unknown
            }
            Meaning::Connect | Meaning::Socket => {
                self.notes.has_socket |= meaning == Meaning::Socket;
                Value::Peer(self.connect(passed))
            }
            _ => return None,
        })
    }

    /// The host is the first text among the arguments: `(host, port)` and `port, host` both occur.
    fn connect(&mut self, passed: &Passed) -> Rc<str> {
        let mut given: Vec<Value> =
            passed.values.iter().take(2).flat_map(|value| self.spread(value)).collect();
        given.push(self.option(passed, &["host", "hostname"]));
        let Some(Value::Text(address)) = given.into_iter().find(|value| matches!(value, Value::Text(_)))
        else {
            return "".into();
        };
        let address = self.text(&Value::Text(address));
        if address.starts_with('/') {
            self.analysis.touch(crate::Access::Load, &address, false);
            return "localhost".into();
        }
        self.analysis.reach(&address);
        address
    }

    fn request(&mut self, verb: &str, passed: &Passed) -> Value {
        let (mut verb, mut values) = (Rc::from(verb), &passed.values[..]);
        if let [Value::Text(given), rest @ ..] = values
            && VERBS.iter().any(|verb| verb.eq_ignore_ascii_case(given))
        {
            (verb, values) = (given.clone(), rest);
        }
        if let Value::Text(given) = self.option(passed, &["method"]) {
            verb = given;
        }
        let address = match values.first() {
            // A request that was made ready before.
            Some(Value::Peer(address)) => address.clone(),
            Some(url) if !matches!(url, Value::Map(_)) => self.text(url),
            _ => self.text(&self.option(passed, &["url", "hostname", "host"])),
        };
        if let Some(path) = address.strip_prefix("file://") {
            return self.read_file(&Value::text(path));
        }
        let host = self.analysis.reach(&address);
        let is_elsewhere = host.is_some_and(|host| {
            !matches!(host.scope, Scope::Loopback | Scope::Unresolved)
                && !ECHO_SERVICES.contains(&&*host.name)
        });
        if verb.eq_ignore_ascii_case("delete") && is_elsewhere {
            self.analysis.hazard(Hazard::DestroyResource, "asks a server to delete something");
        }
        let mut sent: Vec<Value> = BODIES.iter().map(|body| self.option(passed, &[body])).collect();
        let is_options = |this: &Self, value: &Value| match value {
            Value::Map(map) => {
                ["headers", "method", "auth"].iter().any(|key| this.entry(*map, key).is_some())
            }
            other => matches!(other, Value::Function(_)),
        };
        sent.extend(values.iter().skip(1).take(1).filter(|value| !is_options(self, value)).cloned());
        // A token before the `@` logs in; anywhere after it, it is data.
        sent.extend(address.rsplit('@').next().filter(|rest| rest.contains(hole::SECRET)).map(Value::text));
        self.send(&address, &sent);
        Value::Peer(address)
    }

    fn send(&mut self, address: &str, values: &[Value]) {
        self.note_act();
        let mut traffic = Traffic::default();
        traffic.to(Host::of(address));
        for value in values.iter().filter(|value| !matches!(value, Value::Nothing)) {
            traffic.carry(&self.text(value));
        }
        self.analysis.send(traffic);
    }

    pub(super) fn peer_method(&mut self, address: &Rc<str>, name: &str, passed: &Passed) -> Option<Value> {
        let address =
            self.notes.peer.clone().filter(|_| address.is_empty()).unwrap_or_else(|| address.clone());
        match name {
            "connect" | "connect_ex" => {
                self.notes.peer = Some(self.connect(passed));
                self.hand_over(passed);
            }
            "send" | "sendall" | "sendto" | "write" | "end" | "puts" | "sendmail" | "storbinary" => {
                self.send(&address, &passed.values);
            }
            "request" => {
                let url = format!("http://{address}{}", self.text(&passed.get(1)));
                let values = vec![passed.get(0), Value::text(url), passed.get(2)];
                self.request("", &Passed { values, named: passed.named.clone() });
            }
            "json" | "getresponse" | "recv" => {}
            _ => return None,
        }
        Some(Value::Peer(address))
    }
}
