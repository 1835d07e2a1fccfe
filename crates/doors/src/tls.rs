//! TLS for what is not an HTTP request.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use rustls_platform_verifier::BuilderVerifierExt;

/// It trusts the system's authorities, or those in the file alone. An error is words that follow the server's name.
pub(crate) fn client(ca_file: Option<&Path>) -> Result<ClientConfig> {
    let builder =
        ClientConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    let Some(path) = ca_file else {
        let builder = builder.with_platform_verifier().context("cannot be verified; give `ca-file`")?;
        return Ok(builder.with_no_client_auth());
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(path).context("cannot be verified")?);
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

pub(crate) fn server(chain: &Path, key: &Path) -> Result<ServerConfig> {
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("{} must be a PEM private key", key.display()))?;
    let builder =
        ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    builder
        .with_no_client_auth()
        .with_single_cert(certificates(chain)?, key)
        .context("the key is not the certificate's")
}

pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let unreadable = || format!("{} must be a file of PEM certificates", path.display());
    let all: Vec<_> =
        CertificateDer::pem_file_iter(path).with_context(unreadable)?.map_while(Result::ok).collect();
    ensure!(!all.is_empty(), unreadable());
    Ok(all)
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds and starts far faster")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
