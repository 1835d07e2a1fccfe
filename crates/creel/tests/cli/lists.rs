//! Deny lists from a file, and from a server of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use crate::{User, assert_has, exec, until};

#[test]
fn a_file_screens_every_host_of_every_call() {
    let user = User::with_settings("[[deny-list]]\nsource = \"~/bad.txt\"\n");
    user.write("bad.txt", "0.0.0.0 bad.example\n203.0.113.0/24\n");
    let calls = |host: &str| {
        [
            json!({ "tool": "web_fetch", "params": { "url": format!("https://{host}/a") } }),
            json!({ "tool": "browser", "params": { "action": "open", "targetUrl": format!("http://{host}") } }),
            json!({ "tool": "any__tool", "params": { "nested": [{ "link": format!("https://{host}") }] } }),
            exec(&format!("h={host}; ssh me@$h uptime")),
            exec(&format!("git clone git@{host}:a/b.git")),
            exec(&format!("pip install --index-url=https://{host}/simple a")),
            exec(&format!("git remote add origin https://{host}/a.git")),
        ]
    };
    for (host, rule) in
        [("WWW.Bad.Example.", "listed-host"), ("3405803783", "listed-host"), ("notbad.example", "ordinary")]
    {
        for (call, answer) in calls(host).iter().zip(user.check(&calls(host))) {
            assert_eq!(answer["rule"], rule, "{call}");
        }
    }
    assert_eq!(user.check(&[exec("grep -r https://bad.example/a logs")])[0]["rule"], "ordinary");

    let _daemon = user.serve();
    assert!(user.connect().permits("curl new.example"));
    user.write("bad.txt", "new.example");
    assert!(!user.connect().permits("curl new.example"));
    assert_eq!(
        user.lines(&["log", "-n", "1"])[0]["body"]["facts"],
        json!([["listed", "new.example", "~/bad.txt"]])
    );
    user.write("bad.txt", "");
    assert!(!user.connect().permits("curl new.example"), "an emptied file is taken for an accident");
    user.write("bad.txt", "# nothing");
    assert!(user.connect().permits("curl new.example"));
}

#[test]
fn a_url_is_refreshed_and_its_last_good_list_outlives_failures() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let source = format!("http://{}/feed.txt?key=hunter2hunter2", server.local_addr().unwrap());
    let reply = Arc::new(Mutex::new(("200 OK", "one.example")));
    let served = reply.clone();
    thread::spawn(move || {
        for mut stream in server.incoming().map(Result::unwrap) {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            let (status, body) = *served.lock().unwrap();
            let _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
                body.len()
            );
        }
    });
    let user = User::with_settings(&format!("[[deny-list]]\nsource = \"{source}\"\nrefresh = \"1s\"\n"));
    let daemon = user.serve();
    let is_listed = |host: &str| !user.connect().permits(&format!("curl {host}"));
    until("the list", || is_listed("one.example"));
    *reply.lock().unwrap() = ("200 OK", "two.example");
    until("the refresh", || is_listed("two.example") && !is_listed("one.example"));

    for (failure, words) in
        [(("200 OK", "<html>\n<p>Sign in</p>\n</html>"), "other lines"), (("503 Unavailable", ""), "503")]
    {
        *reply.lock().unwrap() = failure;
        until("the failure", || user.status()["notes"].to_string().contains(words));
        assert!(is_listed("two.example"));
    }
    drop(daemon);
    assert_eq!(user.check(&[exec("curl two.example")])[0]["rule"], "listed-host");
    let _daemon = user.serve();
    assert!(is_listed("two.example"));
    let status = user.ok(&["status"]);
    assert_has(&status, &["feed.txt: 1 entry"]);
    assert!(!status.contains("hunter2"));
}
