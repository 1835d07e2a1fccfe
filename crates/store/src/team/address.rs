//! Where the database is, and whether the way there needs TLS.

use std::net::IpAddr;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::{Result, TeamError};

/// Its mode is `Require` or `Disable`: with `Prefer`, whoever is on the way could turn TLS off.
pub(super) fn read(url: &str, has_authority: bool) -> Result<Config> {
    // The driver knows neither word. The certificate and its name are always verified.
    let url = url
        .trim()
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    // The driver's own words may quote a part of the password.
    let mut config: Config = url.parse().map_err(|_| {
        TeamError::Refused(match url.contains("sslrootcert") {
            true => "take `sslrootcert` out of the address, and give its file as `--database-ca-file`".into(),
            false => "that is no PostgreSQL address; try postgres://USER:PASSWORD@HOST/DATABASE".into(),
        })
    })?;
    let may_be_plain = |address: &IpAddr| address.is_loopback() && !has_authority;
    let is_plain = match config.get_hostaddrs() {
        [] => config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) if name == "localhost" => !has_authority,
            Host::Tcp(name) => name.parse().as_ref().is_ok_and(may_be_plain),
            Host::Unix(_) => true,
        }),
        // These are dialled, whatever the names are.
        addresses => addresses.iter().all(may_be_plain),
    };
    if config.get_ssl_mode() == SslMode::Prefer {
        config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_database_on_this_machine_is_reached_in_the_clear() {
        for (url, without_authority, with_authority) in [
            ("postgres://db.example.com/a", true, true),
            ("postgres://localhost,db.example.com/a?sslmode=prefer", true, true),
            ("hostaddr=192.0.2.1", true, true),
            ("host=localhost hostaddr=192.0.2.1", true, true),
            ("postgres://localhost/a?sslmode=verify-full", true, true),
            ("postgres://localhost/a", false, true),
            ("postgres://[::1]/a", false, true),
            ("host=db.example.com hostaddr=127.0.0.1", false, true),
            ("host=/run/postgresql", false, false),
            ("postgres://db.example.com/a?sslmode=disable", false, false),
        ] {
            let has_tls =
                |has_authority| read(url, has_authority).unwrap().get_ssl_mode() == SslMode::Require;
            assert_eq!([false, true].map(has_tls), [without_authority, with_authority], "{url}");
        }
    }
}
