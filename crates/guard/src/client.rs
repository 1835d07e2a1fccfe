//! How Creel itself makes HTTP requests.

use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::typestate::AgentScope;

/// A client that trusts the system's certificates, and gives up on a request after `timeout`.
pub fn http_client(timeout: Duration) -> ConfigBuilder<AgentScope> {
    http_client_trusting(timeout, None)
}

/// With `authority`, it trusts the PEM certificates in that alone.
pub fn http_client_trusting(timeout: Duration, authority: Option<&str>) -> ConfigBuilder<AgentScope> {
    let certificates = |pem: &str| {
        let certificate =
            |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
        RootCerts::from(parse_pem(pem.as_bytes()).filter_map(certificate))
    };
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds and starts far faster")]
    let tls = TlsConfig::builder()
        .root_certs(authority.map_or(RootCerts::PlatformVerifier, certificates))
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .build();
    ureq::Agent::config_builder()
        .timeout_global(Some(timeout))
        .tls_config(tls)
        .user_agent(concat!("creel/", env!("CARGO_PKG_VERSION")))
}
