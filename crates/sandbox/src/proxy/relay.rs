//! Moves bytes between two sockets.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use super::wire::Incoming;

const BUFFER_BYTES: u64 = 64 * 1024;

/// Carries both directions until each has ended.
pub(super) fn tunnel(mut client: Incoming, mut server: Incoming) -> io::Result<()> {
    let (to_client, to_server) = (client.socket(), server.socket());
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pass_all(&mut client, to_server))?;
        pass_all(&mut server, to_client);
        Ok(())
    })
}

/// Passes on all bytes, and then their end. The other direction stays open unless this one broke.
pub(super) fn pass_all(from: &mut Incoming, to: &TcpStream) {
    from.limit_time(None);
    let _ = to.shutdown(if pass(from, to, u64::MAX).is_ok() { Shutdown::Write } else { Shutdown::Both });
}

/// Gives the number of bytes passed, which is below `most` only if they ended. `from` has no deadline.
pub(super) fn pass(from: &mut Incoming, mut to: &TcpStream, most: u64) -> io::Result<u64> {
    let mut left = most - from.pass_early(to, most)?;
    let mut from = from.socket();
    let mut buffer = vec![0; left.min(BUFFER_BYTES) as usize];
    while left > 0 {
        #[cfg(target_os = "linux")]
        if most - left >= super::splice::WORTH_AFTER_BYTES
            && let Some(pipe) = super::splice::Pipe::new()
        {
            return Ok(most - left + pipe.pass(from, to, left)?);
        }
        match from.read(&mut buffer[..left.min(BUFFER_BYTES) as usize]) {
            Ok(0) => break,
            Ok(count) => {
                to.write_all(&buffer[..count])?;
                left -= count as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(most - left)
}
