//! What the kernel's table tells of this machine's TCP sockets.

/// Whether the connection between these ports was made by a user of this machine who is neither this one nor root.
pub fn is_another_users(client: u16, server: u16) -> bool {
    let (own, from, to) = (rustix::process::geteuid().as_raw().to_string(), ending(client), ending(server));
    tcp_row(|row| row[1].ends_with(&from) && row[2].ends_with(&to) && !["0", &own].contains(&row[7]))
        .is_some()
}

/// The inode of the socket that listens on a port.
pub(super) fn listener_on(port: u16) -> Option<String> {
    let ending = ending(port);
    tcp_row(|row| row[1].ends_with(&ending) && row[3] == "0A").map(|mut row| row.swap_remove(9))
}

/// A row of the kernel's tables has its two addresses second and third, its state fourth, its user eighth and its inode tenth.
pub(super) fn tcp_row(fits: impl Fn(&[&str]) -> bool) -> Option<Vec<String>> {
    ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().find_map(|table| {
        let table = std::fs::read_to_string(table).ok()?;
        let row = table
            .lines()
            .map(|row| row.split_whitespace().collect::<Vec<_>>())
            .find(|row| row.len() > 9 && fits(row))?;
        Some(row.into_iter().map(str::to_owned).collect())
    })
}

fn ending(port: u16) -> String {
    format!(":{port:04X}")
}
