//! The escapes of `$'…'`.

const ESCAPE: u8 = 0x1b;
const DELETE: u8 = 0x7f;

/// Decodes the text between the quotes. A NUL ends it, and bytes that are not UTF-8 become U+FFFD.
pub(crate) fn decode(text: &str) -> String {
    let mut decoded = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    while let Some(backslash) = memchr::memchr(b'\\', rest) {
        decoded.extend_from_slice(&rest[..backslash]);
        rest = &rest[backslash + 1..];
        let start = rest;
        if decode_escape(&mut rest, &mut decoded).is_none() {
            decoded.push(b'\\');
            rest = start;
        }
    }
    decoded.extend_from_slice(rest);
    decoded.truncate(memchr::memchr(0, &decoded).unwrap_or(decoded.len()));
    String::from_utf8(decoded).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

/// Decodes what follows a backslash, unless it is no escape. Bash keeps the low byte of a number.
fn decode_escape(rest: &mut &[u8], decoded: &mut Vec<u8>) -> Option<()> {
    if let Some(octal) = take_number(rest, 8, 3) {
        decoded.push(octal as u8);
        return Some(());
    }
    let byte = match *rest.split_off_first()? {
        b'a' => 0x07,
        b'b' => 0x08,
        b'e' | b'E' => ESCAPE,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        byte @ (b'\\' | b'\'' | b'"' | b'?') => byte,
        b'x' if take(rest, b'{') => {
            let number = take_number(rest, 16, usize::MAX).unwrap_or(0);
            take(rest, b'}');
            number as u8
        }
        b'x' => take_number(rest, 16, 2)? as u8,
        letter @ (b'u' | b'U') => {
            let number = take_number(rest, 16, if letter == b'u' { 4 } else { 8 })?;
            // Bash writes nothing for a number past 31 bits.
            if i32::try_from(number).is_ok() {
                let character = char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER);
                decoded.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
            return Some(());
        }
        b'c' => match *rest.split_off_first()? {
            b'?' => DELETE,
            byte => {
                if byte == b'\\' {
                    take(rest, b'\\');
                }
                byte & 0x1f
            }
        },
        _ => return None,
    };
    decoded.push(byte);
    Some(())
}

fn take(rest: &mut &[u8], wanted: u8) -> bool {
    rest.first() == Some(&wanted) && rest.split_off_first().is_some()
}

fn take_number(rest: &mut &[u8], radix: u32, most_digits: usize) -> Option<u32> {
    let digits = rest.iter().take(most_digits).map_while(|&byte| char::from(byte).to_digit(radix));
    let (count, number) = digits.fold((0, 0_u32), |(count, number), digit| {
        (count + 1, number.wrapping_mul(radix).wrapping_add(digit))
    });
    *rest = &rest[count..];
    (count > 0).then_some(number)
}
