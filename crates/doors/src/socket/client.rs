//! The command line's end of the socket.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result};
use creel_guard::Home;
use serde::de::DeserializeOwned;

use super::protocol::{OTHER_VERSION, Response};
use super::{Request, with_address};

const PATIENCE: Duration = Duration::from_secs(10);
/// After this the command line stops the devices by itself.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// Longer than the daemon lets a call wait, and shorter than a client lets its hook.
const LONGEST_HOLD: Duration = Duration::from_secs(315);

const SILENT: &str = "the daemon does not answer; run `creel stop`, then `creel start`";

pub struct Client(BufReader<UnixStream>);

/// What comes before the end of a long piece of work.
pub enum Progress<T> {
    /// With the hold's id.
    Held(String),
    Step(T),
}

impl Client {
    /// `None` when no daemon is running.
    pub fn connect(home: &Home) -> Result<Option<Self>> {
        match with_address(&home.socket(), |address| UnixStream::connect(address)) {
            Ok(stream) => Ok(Some(Self(BufReader::with_capacity(32 << 10, stream)))),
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
        self.wait_for(request, |_| {})?.into_value()
    }

    /// The inner error is the daemon's refusal, and the outer one its silence.
    pub(crate) fn try_ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<Result<T, String>> {
        match self.wait_for(request, |_| {})? {
            Response::Error(refusal) => Ok(Err(refusal)),
            response => response.into_value().map(Ok),
        }
    }

    /// Also gives the id of a hold that the answer waited for.
    pub fn ask_patiently<T: DeserializeOwned>(&mut self, request: &Request) -> Result<(T, Option<String>)> {
        let hold = Cell::new(None);
        let value =
            self.wait_within(request, Some(LONGEST_HOLD), |id| hold.set(Some(id.into())))?.into_value()?;
        Ok((value, hold.take()))
    }

    /// `on_hold` gets the id of a hold that the answer waits for.
    pub(crate) fn wait_for(&mut self, request: &Request, on_hold: impl Fn(&str)) -> Result<Response> {
        self.wait_within(request, None, on_hold)
    }

    fn wait_within(
        &mut self,
        request: &Request,
        once_held: Option<Duration>,
        on_hold: impl Fn(&str),
    ) -> Result<Response> {
        // Erasing takes as long as the record is large, and the others wait for the network.
        let mut patience = (!matches!(
            request,
            Request::Erase(_)
                | Request::Undo(_)
                | Request::Device(crate::devices::DeviceOrder::Call { .. })
                | Request::Route { .. }
                | Request::TestNotifiers(_)
                | Request::TestReviewer
        ))
        .then_some(PATIENCE);
        if matches!(request, Request::Device(crate::devices::DeviceOrder::Stop { .. })) {
            patience = Some(STOP_PATIENCE);
        }
        self.0.get_ref().set_write_timeout(Some(PATIENCE))?;
        // A daemon that has closed the connection may have said why.
        self.send(1, request)
            .or_else(|error| (error.kind() == ErrorKind::BrokenPipe).then_some(()).context(SILENT))?;
        loop {
            match self.receive(std::mem::replace(&mut patience, once_held))? {
                Response::Held(id) => on_hold(&id),
                response => return Ok(response),
            }
        }
    }

    /// Waits for as long as the work takes.
    pub fn follow<Step: DeserializeOwned, T: DeserializeOwned>(
        &mut self,
        request: &Request,
        mut hear: impl FnMut(Progress<Step>) -> Result<()>,
    ) -> Result<T> {
        self.send(1, request).ok().context(SILENT)?;
        loop {
            match self.receive(None)? {
                Response::Held(id) => hear(Progress::Held(id))?,
                Response::Step(step) => hear(Progress::Step(Response::Ok(step).into_value()?))?,
                response => return response.into_value(),
            }
        }
    }

    fn receive(&mut self, patience: Option<Duration>) -> Result<Response> {
        let mut line = String::new();
        let _ = self.0.get_ref().set_read_timeout(patience).and_then(|()| self.0.read_line(&mut line));
        serde_json::from_str(line.strip_prefix("1 ").context(SILENT)?).ok().context(OTHER_VERSION)
    }

    /// For a report that needs no answer.
    pub(crate) fn tell(&mut self, request: &Request) -> io::Result<()> {
        self.0.get_ref().set_write_timeout(Some(PATIENCE))?;
        self.send(0, request)
    }

    fn send(&mut self, number: u8, request: &Request) -> io::Result<()> {
        self.0.get_mut().write_all(format!("{number} {}\n", serde_json::to_string(request)?).as_bytes())
    }
}
