//! Decides whom to trust as the collector, and how to prove who is sending.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

/// PEM files.
pub struct Tls {
    /// In place of the system's.
    pub authorities: Option<PathBuf>,
    /// A chain of certificates, and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| anyhow!("cannot read {}: {error}; name a PEM file", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found =
        CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(
        !found.is_empty(),
        "{} holds no certificate; name a PEM file with BEGIN CERTIFICATE",
        path.display()
    );
    Ok(found)
}

fn converted(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

impl Tls {
    pub(super) fn load(&self) -> Result<TlsConfig> {
        #[allow(
            deprecated,
            reason = "it has no post-quantum key exchange, but the provider with one is a large C build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let roots = match &self.authorities {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        ensure!(
            !roots.is_empty(),
            "this system trusts no certificate authority; install ca-certificates, or give --otlp-ca"
        );
        let identity = self.identity.as_ref().map(|(chain_path, key_path)| {
            let (chain, pem) = (certificates(chain_path)?, read(key_path)?);
            let no_key = || {
                anyhow!(
                    "{} holds no private key; name a PEM file with one that is not encrypted",
                    key_path.display()
                )
            };
            // The client would panic at its first connection.
            let key = PrivateKeyDer::from_pem_slice(&pem).map_err(|_| no_key())?;
            CertifiedKey::from_der(chain.clone(), key, &provider).map_err(|error| {
                anyhow!(
                    "{} is not the key of {} ({error}); give a matching pair",
                    key_path.display(),
                    chain_path.display()
                )
            })?;
            anyhow::Ok(ClientCert::new_with_certs(
                &converted(&chain),
                PrivateKey::from_pem(&pem).map_err(|_| no_key())?,
            ))
        });
        let config = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&converted(&roots)))
            .client_cert(identity.transpose()?);
        Ok(config.unversioned_rustls_crypto_provider(provider).build())
    }
}
