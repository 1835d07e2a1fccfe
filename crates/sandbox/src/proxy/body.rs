//! Where a request's body ends. What follows it was not routed, and is never passed on.

use std::io::{self, BufRead, Read, Write};
use std::net::TcpStream;

use super::head::{MAX_HEAD_BYTES, Request};
use super::relay;
use super::wire::{Incoming, invalid};

const MAX_SIZE_LINE_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
pub(super) enum Body {
    Sized(u64),
    Chunked,
}

impl Body {
    /// With none, the next hop might see the body end elsewhere.
    pub(super) fn of(request: &Request) -> Option<Self> {
        let lengths: Vec<_> = request.fields.values("content-length").collect();
        let codings: Vec<_> = request.fields.values("transfer-encoding").collect();
        match (&lengths[..], &codings[..]) {
            ([], []) => Some(Self::Sized(0)),
            ([length], []) if length.iter().all(u8::is_ascii_digit) => {
                str::from_utf8(length).ok()?.parse().ok().map(Self::Sized)
            }
            ([], [coding]) if request.version > 0 && coding.eq_ignore_ascii_case(b"chunked") => {
                Some(Self::Chunked)
            }
            _ => None,
        }
    }

    pub(super) fn pass(self, from: &mut Incoming, to: &TcpStream) -> io::Result<()> {
        match self {
            Self::Sized(size) => pass_exactly(size, from, to),
            Self::Chunked => pass_chunks(from, to),
        }
    }
}

fn pass_exactly(size: u64, from: &mut Incoming, to: &TcpStream) -> io::Result<()> {
    if relay::pass(from, to, size)? == size { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// The framing is written anew, so the next hop cannot read it in another way.
fn pass_chunks(from: &mut Incoming, mut to: &TcpStream) -> io::Result<()> {
    loop {
        let size = chunk_size(from)?;
        if size == 0 {
            return to.write_all(&[&b"0\r\n"[..], &trailer(from)?].concat());
        }
        to.write_all(format!("{size:x}\r\n").as_bytes())?;
        pass_exactly(size, from, to)?;
        let mut end = [0; 2];
        from.read_exact(&mut end)?;
        if &end != b"\r\n" {
            return Err(invalid("a chunk is longer than it says"));
        }
        to.write_all(&end)?;
    }
}

pub(super) fn chunk_size(from: &mut impl BufRead) -> io::Result<u64> {
    let mut line = Vec::new();
    from.take(MAX_SIZE_LINE_BYTES).read_until(b'\n', &mut line)?;
    match httparse::parse_chunk_size(&line) {
        Ok(httparse::Status::Complete((_, size))) if line[0].is_ascii_hexdigit() => Ok(size),
        _ => Err(invalid("a chunk has no size")),
    }
}

/// The fields after the last chunk, such as an upload's checksum, with the empty line.
pub(super) fn trailer(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut from = from.take(MAX_HEAD_BYTES as u64);
    let mut trailer = Vec::new();
    loop {
        let mut line = Vec::new();
        from.read_until(b'\n', &mut line)?;
        if line == b"\r\n" {
            return Ok([trailer, line].concat());
        }
        line.extend(b"\r\n");
        match httparse::parse_headers(&line, &mut [httparse::EMPTY_HEADER]) {
            Ok(httparse::Status::Complete((_, [field]))) => {
                trailer.extend([field.name.as_bytes(), b": ", field.value, b"\r\n"].concat());
            }
            _ => return Err(invalid("a field after the last chunk is malformed")),
        }
    }
}
