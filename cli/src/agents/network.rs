//! The authorities and proxies that an agent is set to use, which the daemon then uses for that agent's calls.

use std::collections::BTreeSet;
use std::env::split_paths;

use forge_api::Proxies;

use super::{Invocation, known};

/// Node's, Codex's, OpenSSL's, Python's and curl's.
const AUTHORITIES: [&str; 6] = [
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

/// The authorities that a program started here would trust.
pub fn authorities_in_environment() -> Vec<String> {
    authorities(&Invocation::in_dir(std::env::current_dir().unwrap_or_default()))
}

/// Absolute paths of files and folders.
pub fn authorities(line: &Invocation) -> Vec<String> {
    let values: Vec<_> = AUTHORITIES.iter().filter_map(|name| known::recognise(line).own_var(line, name)).collect();
    let paths = values.iter().flat_map(split_paths).filter(|path| !path.as_os_str().is_empty());
    let paths: BTreeSet<_> = paths.filter_map(|path| line.dir.join(path).to_str().map(str::to_owned)).collect();
    paths.into_iter().collect()
}

/// Also keeps the agent's own traffic from them: a proxy would be sent the key in the clear, and could not reach the
/// gateway.
pub fn take_proxies(line: &mut Invocation) -> Option<Proxies> {
    let var = |name: &str| line.var(name).or(line.var(&name.to_uppercase()));
    let [https, http] = ["https_proxy", "http_proxy"].map(|name| var(name).or(var("all_proxy")).unwrap_or_default());
    if https.is_empty() && http.is_empty() {
        return None;
    }
    let proxies =
        Proxies { https: https.into(), http: http.into(), bypass: var("no_proxy").unwrap_or_default().into() };
    if proxies.bypass != "*" {
        let hosts = format!("{},127.0.0.1", proxies.bypass);
        for name in ["no_proxy", "NO_PROXY"] {
            line.set_var(name, hosts.trim_start_matches(','));
        }
    }
    Some(proxies)
}
