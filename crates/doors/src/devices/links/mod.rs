//! The ways to the hardware. Each has a thread, which connects, listens, and connects again.

mod command;
mod mqtt;
mod serial;

use std::io::{self, BufRead};
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_policy::device::Transport;

pub(super) use self::serial::pseudo_terminal;
use super::live::Live;

/// Of a line or a message from the hardware.
pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 10;
/// Between two tries. It doubles, unless a stop or a command that runs is waiting for the link.
const RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(16);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Message {
    Command {
        length: Duration,
    },
    /// If there is no room for it, it takes the place of what has not left yet.
    Halt,
    Heartbeat,
}

/// One connection's way out. It ends with its connection, and so does all that it has not sent.
pub(super) trait Outlet: Send {
    /// It never waits. An error, in words that follow the link's address, means that nothing was sent.
    fn send(&mut self, message: Message, text: &str) -> Result<(), String>;
}

pub(super) fn keep(live: &Arc<Live>, link: usize) {
    let mut pause = Duration::ZERO;
    loop {
        let tried = Instant::now();
        let ended = match &live.device.links[link].transport {
            Transport::Mqtt(broker) => mqtt::listen(live, link, broker),
            Transport::Serial { path, baud } => serial::listen(live, link, path, *baud),
            Transport::Command { argv, every } => command::listen(live, link, argv, *every),
        };
        if let Err(why) = ended {
            live.disconnected(link, format!("{why:#}"));
        }
        pause = next_pause(pause, tried.elapsed());
        if !live.rest(RETRY) || !live.rest_unless_needed(link, pause - RETRY) {
            return;
        }
    }
}

/// A connection that has lasted starts the pauses afresh.
fn next_pause(last: Duration, lasted: Duration) -> Duration {
    if lasted > MAX_RETRY { RETRY } else { (last * 2).clamp(RETRY, MAX_RETRY) }
}

/// Hands on each line until the end. One that is too long is skipped.
pub(super) fn read_lines(mut reader: impl BufRead, mut hear: impl FnMut(&[u8])) -> io::Result<()> {
    let mut line = Vec::new();
    while io::Read::take(&mut reader, MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
        match line.len() < MAX_MESSAGE_BYTES || line.ends_with(b"\n") {
            true => hear(&line),
            false => drop(reader.skip_until(b'\n')?),
        }
        line.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_until_a_connection_lasts() {
        let mut pause = Duration::ZERO;
        let pauses = [0, 0, 5, 0, 0, 0, 17, 0].map(|lasted| {
            pause = next_pause(pause, Duration::from_secs(lasted));
            pause.as_secs()
        });
        assert_eq!(pauses, [1, 2, 4, 8, 16, 16, 1, 2]);
    }
}
