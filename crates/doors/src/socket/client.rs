//! The command line's end of the socket.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use creel_guard::Home;
use serde::de::DeserializeOwned;

use super::protocol::Response;
use super::{Request, with_address};

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Client(BufReader<UnixStream>);

impl Client {
    /// `None` when no daemon is running.
    pub fn connect(home: &Home) -> Result<Option<Self>> {
        match with_address(&home.socket(), |address| UnixStream::connect(address)) {
            Ok(stream) => Ok(Some(Self(BufReader::new(stream)))),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            Err(error) => {
                Err(error).with_context(|| format!("cannot reach the daemon at {}", home.socket().display()))
            }
        }
    }

    /// Whether the daemon ends, which closes the connection, in time.
    pub fn closes_within(&self, patience: Duration) -> bool {
        let mut stream = self.0.get_ref();
        let read = stream.set_read_timeout(Some(patience)).and_then(|()| stream.read(&mut [0]));
        !read.is_err_and(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut))
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        let mut line = String::new();
        let mut exchange = || -> io::Result<usize> {
            // Erasing takes as long as the record is large.
            self.0.get_ref().set_read_timeout((!matches!(request, Request::Erase(_))).then_some(PATIENCE))?;
            self.0.get_mut().write_all(format!("1 {}\n", serde_json::json!(request)).as_bytes())?;
            self.0.read_line(&mut line)
        };
        let answered = exchange().is_ok_and(|length| length > 0);
        match line.strip_prefix("1 ").filter(|_| answered).map(serde_json::from_str) {
            Some(Ok(Response::Ok(value))) => serde_json::from_value(value).context(OTHER_VERSION),
            Some(Ok(Response::Error(error))) => bail!(error),
            Some(_) => bail!(OTHER_VERSION),
            None => bail!("the daemon does not answer; run `creel stop`, then `creel start`"),
        }
    }
}

const OTHER_VERSION: &str = "the daemon is of another version; run `creel setup` to restart it";
