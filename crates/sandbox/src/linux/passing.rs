//! One message with descriptors, over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};

/// The kernel passes no more at once.
pub(super) const MAX_FILES: usize = 253;
/// Room for the most that `execve` takes, written out as JSON.
const MAX_BYTES: u64 = 32 << 20;
const SPACE: usize = rustix::cmsg_space!(ScmRights(MAX_FILES));

/// It does not allocate.
pub(super) fn send(line: &UnixStream, mut bytes: &[u8], files: &[BorrowedFd<'_>]) -> rustix::io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(files));
    sendmsg(line, &[IoSlice::new(&(bytes.len() as u32).to_ne_bytes())], &mut attached, SendFlags::NOSIGNAL)?;
    while !bytes.is_empty() {
        bytes = &bytes[rustix::net::send(line, bytes, SendFlags::NOSIGNAL)?..];
    }
    Ok(())
}

pub(super) fn receive(line: &UnixStream) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    let (mut length, mut space) = ([0; 4], [MaybeUninit::uninit(); SPACE]);
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    if recvmsg(
        line,
        &mut [IoSliceMut::new(&mut length)],
        &mut attached,
        RecvFlags::CMSG_CLOEXEC | RecvFlags::WAITALL,
    )?
    .bytes
        < 4
    {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let files = attached.drain().flat_map(|message| match message {
        RecvAncillaryMessage::ScmRights(files) => files.collect(),
        _ => Vec::new(),
    });
    let (files, mut bytes) = (files.collect(), Vec::new());
    line.take(MAX_BYTES.min(u32::from_ne_bytes(length).into())).read_to_end(&mut bytes)?;
    Ok((bytes, files))
}
