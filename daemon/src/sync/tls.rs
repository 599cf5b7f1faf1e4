//! TLS to the database, checked as libpq's `sslmode` asks.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Address;

#[derive(Debug)]
struct Verifier {
    /// `None` takes any certificate.
    chain: Option<Arc<dyn ServerCertVerifier>>,
    checks_name: bool,
    /// A server's own self-signed certificate may be given as its authority, which webpki alone would refuse.
    given: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// It reads files, so it blocks.
pub fn connector(address: &Address) -> Result<MakeRustlsConnect, Box<dyn std::error::Error>> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds with only a C compiler")]
    let provider = Arc::new(crypto::ring::default_provider());
    let (mode, authority) = (address.ssl_mode(), address.get("sslrootcert"));
    let verifies = mode.starts_with("verify") || (mode == "require" && authority.is_some());
    let file = authority.filter(|file| verifies && *file != "system");
    let given = file.map(certificates).transpose()?.unwrap_or_default();
    let chain: Option<Arc<dyn ServerCertVerifier>> = match file {
        _ if !verifies => None,
        None => Some(Arc::new(rustls_platform_verifier::Verifier::new(Arc::clone(&provider))?)),
        Some(_) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(given.clone());
            Some(WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build()?)
        }
    };
    // Anyone can get a certificate from a public authority, so under those only the name proves anything.
    let checks_name = mode == "verify-full" || file.is_none();
    let verifier = Verifier { chain, checks_name, given, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match address.get("sslcert").zip(address.get("sslkey")) {
        Some((own, key)) => {
            let key =
                PrivateKeyDer::from_pem_file(key).map_err(|error| format!("{key} holds no key in PEM form: {error}"));
            builder.with_client_auth_cert(certificates(own)?, key?)?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(MakeRustlsConnect::new(config))
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = std::fs::read(file).map_err(|error| format!("cannot read {file}: {error}"))?;
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
    if found.is_empty() { Err(format!("{file} holds no certificate in PEM form")) } else { Ok(found) }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        between: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let chain = self.chain.as_ref().filter(|_| !self.given.contains(own));
        match chain.map(|chain| chain.verify_server_cert(own, between, name, ocsp, now)) {
            Some(Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            ))) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            verdict => verdict.unwrap_or(Ok(ServerCertVerified::assertion())),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signature(|| crypto::verify_tls12_signature(message, own, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signature(|| crypto::verify_tls13_signature(message, own, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// Where any certificate will do, so will one of the first version of X.509, which webpki cannot read.
    fn signature(
        &self,
        check: impl FnOnce() -> Result<HandshakeSignatureValid, Error>,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.chain.is_some() { check() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}
