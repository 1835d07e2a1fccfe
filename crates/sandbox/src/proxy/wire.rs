//! Reading from a socket with a deadline, and without losing what came early.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

/// How long a peer gets to stop sending once it has its answer.
pub(super) const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Incoming<'a>(BufReader<Timed<'a>>);

struct Timed<'a> {
    socket: &'a TcpStream,
    deadline: Option<Instant>,
}

impl<'a> Incoming<'a> {
    pub(super) fn new(socket: &'a TcpStream) -> Self {
        Self(BufReader::new(Timed { socket, deadline: None }))
    }

    pub(super) fn socket(&self) -> &'a TcpStream {
        self.0.get_ref().socket
    }

    /// The time counts for all later reads together, so a trickle cannot stretch it.
    pub(super) fn limit_time(&mut self, time: Option<Duration>) {
        self.0.get_mut().deadline = time.map(|time| Instant::now() + time);
        // This fails only on a dead socket, which the next read reports.
        let _ = self.socket().set_read_timeout(time);
    }

    /// Takes at most `most` of the bytes that have left the socket but were not read yet.
    pub(super) fn pass_early(&mut self, mut to: &TcpStream, most: u64) -> io::Result<u64> {
        let count = most.min(self.0.buffer().len() as u64);
        to.write_all(&self.0.buffer()[..count as usize])?;
        self.consume(count as usize);
        Ok(count)
    }

    /// Sends a last answer. To close with bytes unread would reset the connection, and could lose it.
    pub(super) fn close_with(mut self, answer: &[u8]) -> io::Result<()> {
        self.socket().write_all(answer)?;
        self.socket().shutdown(Shutdown::Write)?;
        self.limit_time(Some(LINGER));
        self.discard()
    }

    pub(super) fn discard(&mut self) -> io::Result<()> {
        io::copy(self, &mut io::sink()).map(drop)
    }
}

impl Read for Incoming<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl BufRead for Incoming<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.0.consume(count);
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(deadline) = self.deadline {
                let left = deadline.saturating_duration_since(Instant::now());
                if left.is_zero() {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                // macOS refuses this once the peer has closed, though bytes may be left to read.
                let _ = self.socket.set_read_timeout(Some(left));
            }
            match self.socket.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                result => return result,
            }
        }
    }
}

pub(super) fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}
