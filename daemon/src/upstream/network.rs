//! How one agent reaches its provider: the authorities that it trusts, and its proxies. Each [`Network`] has a client.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use forge_api::Proxies;
use lru::LruCache;
use parking_lot::Mutex;
use reqwest::{Certificate, Client, NoProxy, Proxy, redirect};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::Upstream;

/// The only timeout: a model may think for minutes, and how long to wait is the client's choice.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Below the idle timeout of common load balancers, so that a pooled connection is seldom found closed.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(50);
const CLIENTS: NonZeroUsize = NonZeroUsize::new(16).unwrap();

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Network {
    /// PEM files and folders of them, trusted beside the system's own.
    pub authorities: Vec<PathBuf>,
    /// Without them, those of the daemon's environment apply.
    pub proxies: Option<Arc<Proxies>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reach {
    /// It needs no root certificates.
    PlainLoopback,
    /// No proxy applies to it.
    Loopback,
    Remote,
}

/// The times are those of the authorities' files, so that a renewed one is read again.
type Key = (Reach, Network, Vec<Option<SystemTime>>);

impl Network {
    /// Built on first use. It follows no redirect, which would take the key elsewhere.
    pub(super) fn client(&self, upstream: &Upstream) -> reqwest::Result<Client> {
        static BUILT: LazyLock<Mutex<LruCache<Key, Client>>> = LazyLock::new(|| Mutex::new(LruCache::new(CLIENTS)));
        let (reach, network) = match upstream.path_on_loopback() {
            Some(_) if upstream.as_str().starts_with("http:") => (Reach::PlainLoopback, Self::default()),
            Some(_) => (Reach::Loopback, Self { proxies: None, ..self.clone() }),
            None => (Reach::Remote, self.clone()),
        };
        let times = network.authorities.iter().map(|path| path.metadata().ok()?.modified().ok()).collect();
        let key = (reach, network, times);
        if let Some(client) = BUILT.lock().get(&key) {
            return Ok(client.clone());
        }
        let client = key.1.build(reach)?;
        Ok(BUILT.lock().get_or_insert(key, || client).clone())
    }

    fn build(&self, reach: Reach) -> reqwest::Result<Client> {
        // It fails only if a provider is installed already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds with only a C compiler"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .tls_certs_merge(self.authorities.iter().flat_map(|path| certificates(path)));
        if let Some(Proxies { https, http, bypass }) = self.proxies.as_deref() {
            // An agent that has no proxy must not get the daemon's.
            builder = builder.no_proxy();
            let proxies =
                [(!https.is_empty()).then(|| Proxy::https(https)), (!http.is_empty()).then(|| Proxy::http(http))];
            for proxy in proxies.into_iter().flatten() {
                builder = builder.proxy(proxy?.no_proxy(NoProxy::from_string(bypass)));
            }
        }
        match reach {
            Reach::PlainLoopback => builder.no_proxy().tls_certs_only([]),
            Reach::Loopback => builder.no_proxy(),
            Reach::Remote => builder,
        }
        .build()
    }
}

/// What cannot be read is passed over, as the agents do.
fn certificates(path: &Path) -> Vec<Certificate> {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = inside.chain([path.to_owned()]).filter(|file| file.is_file()).filter_map(|file| fs::read(file).ok());
    let mut found = Vec::new();
    for file in files {
        let pem = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file);
        let sound =
            CertificateDer::pem_slice_iter(pem).flatten().filter(|der| RootCertStore::empty().add(der.clone()).is_ok());
        found.extend(sound.filter_map(|der| Certificate::from_der(&der).ok()));
    }
    if found.is_empty() {
        tracing::warn!("{} holds no certificate in PEM form, so it adds no authority", path.display());
    }
    found
}
