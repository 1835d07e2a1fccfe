//! A serial line: 8 data bits, no parity, one stop bit, and a message on each line.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, ControlModes, InputModes, OptionalActions, QueueSelector};

use super::{Live, Message, Outlet, read_lines};

/// Bytes that come this soon after opening may be the middle of a line. At 300 baud one takes 33 ms.
const MID_LINE: Duration = Duration::from_millis(50);

/// It never blocks.
pub(in crate::devices) struct Port {
    file: File,
    /// The last write was cut short, so its line must be spoilt and ended.
    is_mid_line: bool,
    /// Closing it wakes the reader.
    _open: PipeWriter,
}

/// It ends with its [`Port`].
pub(in crate::devices) struct Input {
    file: File,
    closed: PipeReader,
}

pub(super) fn listen(live: &Arc<Live>, link: usize, path: &str, baud: u32) -> Result<()> {
    let file = open(&live.home.expand(Path::new(path)), baud)?;
    let patience = Timespec::try_from(MID_LINE)?;
    let mut is_torn = await_any(&mut [PollFd::new(&file, PollFlags::IN)], Some(&patience))? > 0;
    let (port, input) = Port::new(file.try_clone()?)?;
    live.connected(link, Box::new(port));
    let heard = input.listen(|line| {
        // The rest of a row of numbers would be taken for other sensors' values.
        if !std::mem::take(&mut is_torn) || line.starts_with(b"{") {
            live.hear(link, line);
        }
    });
    // It would outlast this descriptor on a pseudo-terminal.
    let _ = termios::ioctl_tiocnxcl(&file);
    heard.context("was lost; check its cable")
}

fn open(path: &Path, baud: u32) -> Result<File> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(|errno| {
        let fix = match io::Error::from(errno).kind() {
            ErrorKind::NotFound => "plug it in, or look for its name in /dev/serial/by-id",
            ErrorKind::PermissionDenied => {
                "add your user to the group that owns it, often `dialout`, and log in again"
            }
            _ => "close any serial monitor that has it open",
        };
        anyhow!("cannot be opened ({errno}); {fix}")
    })?);
    let mut settings = termios::tcgetattr(&file).context("is not a serial port")?;
    if rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive).is_err() {
        bail!("is in use by another program or link; close that");
    }
    settings.make_raw();
    settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    settings.control_modes -= ControlModes::CRTSCTS | ControlModes::CSTOPB;
    settings.input_modes -= InputModes::IXOFF;
    let set =
        settings.set_speed(baud).and_then(|()| termios::tcsetattr(&file, OptionalActions::Now, &settings));
    set.with_context(|| format!("does not take {baud} baud"))?;
    termios::ioctl_tiocexcl(&file)?;
    // Neither an old reading nor an old command may count now.
    termios::tcflush(&file, QueueSelector::IOFlush)?;
    Ok(file)
}

/// The hardware's end of a new line, and the path of the other end, which lasts as long as the file.
pub(in crate::devices) fn pseudo_terminal() -> Result<((Port, Input), String, File)> {
    let own = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&own, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&own).and_then(|()| pty::unlockpt(&own))?;
    rustix::fs::fcntl_setfl(&own, OFlags::NONBLOCK)?;
    let path = pty::ptsname(&own, Vec::new())?.into_string()?;
    let other = rustix::fs::open(&path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    let mut settings = termios::tcgetattr(&other)?;
    settings.make_raw();
    termios::tcsetattr(&other, OptionalActions::Now, &settings)?;
    Ok((Port::new(own.into())?, path, other.into()))
}

impl Port {
    fn new(file: File) -> io::Result<(Self, Input)> {
        let (closed, _open) = io::pipe()?;
        Ok((Self { file: file.try_clone()?, is_mid_line: false, _open }, Input { file, closed }))
    }

    /// After an error, no whole line has been written.
    pub(in crate::devices) fn write_line(&mut self, text: &str) -> io::Result<()> {
        let line = format!("{}{text}\n", if self.is_mid_line { "!\n" } else { "" });
        self.is_mid_line = self.file.write(line.as_bytes())? < line.len();
        if self.is_mid_line { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) }
    }
}

impl Outlet for Port {
    fn send(&mut self, message: Message, text: &str) -> Result<(), String> {
        let mut sent = self.write_line(text);
        if sent.is_err() && message == Message::Halt {
            self.is_mid_line = true;
            let _ = termios::tcflush(&self.file, QueueSelector::OFlush);
            sent = self.write_line(text);
        }
        sent.map_err(|error| format!("takes nothing in ({error})"))
    }
}

impl Input {
    /// Hands on each line.
    pub(in crate::devices) fn listen(self, hear: impl FnMut(&[u8])) -> io::Result<()> {
        read_lines(BufReader::new(self), hear)
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let mut ends = [PollFd::new(&self.closed, PollFlags::IN), PollFd::new(&self.file, PollFlags::IN)];
            await_any(&mut ends, None)?;
            if !ends[0].revents().is_empty() {
                return Err(ErrorKind::ConnectionAborted.into());
            }
            match self.file.read(buffer) {
                // A line that is cut off must not be handed on as a whole one.
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return read,
            }
        }
    }
}

fn await_any(ends: &mut [PollFd<'_>], patience: Option<&Timespec>) -> io::Result<usize> {
    Ok(rustix::io::retry_on_intr(|| poll(ends, patience))?)
}
