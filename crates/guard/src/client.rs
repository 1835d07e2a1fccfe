//! How Creel itself makes HTTP requests.

use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// A client that trusts the system's certificates, and gives up on a request after `timeout`.
pub fn http_client(timeout: Duration) -> ConfigBuilder<AgentScope> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds and starts far faster")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .build();
    ureq::Agent::config_builder()
        .timeout_global(Some(timeout))
        .tls_config(tls)
        .user_agent(concat!("creel/", env!("CARGO_PKG_VERSION")))
}
