//! An [`Address`]: a database's URL as libpq reads it, with what libpq takes from the environment and from its files.
//!
//! No error here repeats the URL's text, any part of which may be a password that was not escaped.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

/// The variables that stand in for what a URL leaves out. Only a URL can ask for less than verified TLS.
const VARIABLES: [(&str, &str); 9] = [
    ("PGHOST", "host"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGPASSFILE", "passfile"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
];
/// The settings that name a file, and where libpq looks below the home folder if they do not.
const FILES: [(&str, &str); 4] = [
    ("passfile", ".pgpass"),
    ("sslrootcert", ".postgresql/root.crt"),
    ("sslcert", ".postgresql/postgresql.crt"),
    ("sslkey", ".postgresql/postgresql.key"),
];
/// Hosts put these in their URLs for other clients.
const IGNORED: [&str; 6] = ["pgbouncer", "supa", "connection_limit", "pool_timeout", "gssencmode", "client_encoding"];
const SOCKET_FOLDERS: &str = "/var/run/postgresql,/tmp";
const FORM: &str = "write postgres://ROLE@HOST:PORT/DATABASE, with any of @ : / ? & % in a password as %40 and so on";

/// By libpq's names.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address(BTreeMap<String, String>);

impl Address {
    /// `dir` is where relative paths start.
    pub fn parse(url: &str, env: &BTreeMap<String, String>, dir: &Path) -> Result<Self, String> {
        let mut settings = split(url.trim()).ok_or_else(|| format!("that is not a PostgreSQL URL; {FORM}"))?;
        settings.retain(|name, value| !value.is_empty() && !IGNORED.contains(&name.as_str()));
        let known = |variable: &str| env.get(variable).filter(|value| !value.is_empty());
        for (name, value) in VARIABLES.iter().filter_map(|(variable, name)| Some((*name, known(variable)?))) {
            settings.entry(name.into()).or_insert_with(|| value.clone());
        }
        for (name, usual) in FILES {
            let given = settings.get(name).map(|file| if file == "system" { file.into() } else { dir.join(file) });
            let usual = known("HOME").map(|home| Path::new(home).join(usual));
            let file = given.or(usual.filter(|file| name == "passfile" || file.exists()));
            settings.extend(file.map(|file| (name.into(), file.to_string_lossy().into())));
        }
        if !settings.contains_key("hostaddr") {
            settings.entry("host".into()).or_insert(SOCKET_FOLDERS.into());
        }
        let address = Self(settings);
        address.config().map(|_| address)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).into_iter().flat_map(|all| all.split(','))
    }

    pub(super) fn ssl_mode(&self) -> &str {
        let is_here = |host: &str| {
            host.starts_with('/') || host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        };
        let is_here = self.list("host").chain(self.list("hostaddr")).all(is_here) && self.get("sslrootcert").is_none();
        // The server offers no TLS on a socket, and libpq asks for none there.
        match self.get("sslmode") {
            _ if self.get("hostaddr").is_none() && self.list("host").all(|host| host.starts_with('/')) => "disable",
            Some(mode) => mode,
            None if is_here => "prefer",
            None => "verify-full",
        }
    }

    /// It reads the password file, so a password that is changed there applies to the next connection.
    pub(super) fn config(&self) -> Result<tokio_postgres::Config, String> {
        let mode = match self.ssl_mode() {
            "disable" => "disable",
            "allow" | "prefer" => "prefer",
            "require" | "verify-ca" | "verify-full" => "require",
            _ => return Err("sslmode is one of disable, allow, prefer, require, verify-ca and verify-full".into()),
        };
        let quoted = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
        let passed = self.0.iter().filter(|(name, _)| *name != "sslmode" && FILES.iter().all(|(file, _)| file != name));
        let text: String = passed.map(|(name, value)| format!(" {name}='{}'", quoted(value))).collect();
        let mut config: tokio_postgres::Config = format!("application_name=forge sslmode={mode}{text}")
            .parse()
            .map_err(|_| format!("the URL has a port or a setting that Forge does not know; {FORM}"))?;
        if let Some(password) = self.password_on_file().filter(|_| config.get_password().is_none()) {
            config.password(password);
        }
        Ok(config)
    }

    /// As libpq does, it passes over a file that others can read.
    fn password_on_file(&self) -> Option<String> {
        let file = PathBuf::from(self.get("passfile")?);
        let text = fs::read_to_string(&file).ok().filter(|_| !self.has_open_password_file())?;
        let user = self.get("user").map(str::to_owned).or_else(|| whoami::username().ok())?;
        let host = self.list("host").chain(self.list("hostaddr")).next()?;
        let wanted = [host, self.list("port").next().unwrap_or("5432"), self.get("dbname").unwrap_or(&user), &user];
        text.trim_start_matches('\u{feff}').lines().find_map(|line| {
            let (mut fields, mut letters) = (vec![String::new()], line.chars());
            while let Some(letter) = letters.next() {
                match letter {
                    ':' => fields.push(String::new()),
                    '\\' => fields.last_mut()?.extend(letters.next()),
                    _ => fields.last_mut()?.push(letter),
                }
            }
            let is_socket = |field: &str, want: &str| field == "localhost" && want.starts_with('/');
            let fits = |(field, want): (&String, &str)| field == "*" || field == want || is_socket(field, want);
            fields.iter().zip(wanted).all(fits).then(|| fields.get(4).cloned())?
        })
    }

    pub(super) fn has_open_password_file(&self) -> bool {
        let file = self.get("passfile").and_then(|file| fs::metadata(file).ok());
        file.is_some_and(|file| file.permissions().mode() & 0o077 != 0)
    }
}

/// Without the password.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |before, name| self.get(name).map(|value| format!("{before}{value}")).unwrap_or_default();
        let host = self.get("host").or(self.get("hostaddr")).unwrap_or_default();
        write!(f, "{host}{}{}", part(":", "port"), part("/", "dbname"))
    }
}

fn split(url: &str) -> Option<BTreeMap<String, String>> {
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"))?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = (hosts.split(','))
        .map(|host| host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((host, "")))
        .map(|(host, port)| (host.trim_matches(['[', ']']), port))
        .unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let named = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let read = |pair: Option<(&str, &str)>| {
        let (name, value) =
            pair.filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'))?;
        Some((name.to_owned(), percent_decode_str(value).decode_utf8().ok()?.into_owned()))
    };
    named.into_iter().map(Some).chain(query).map(read).collect::<Option<_>>().filter(|_| !database.contains('@'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, env: &[(&str, &str)]) -> Result<Address, String> {
        let env = env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Address::parse(url, &env, Path::new("/work"))
    }

    #[test]
    fn only_the_url_can_ask_a_distant_host_for_less_than_verified_tls() {
        for (url, mode) in [
            ("postgres://db.example/forge", "verify-full"),
            ("postgres://localhost,db.example/forge", "verify-full"),
            ("postgres://localhost/forge?hostaddr=192.0.2.1", "verify-full"),
            ("postgres://localhost/forge?host=db.example", "verify-full"),
            ("postgres://db.example/forge?sslmode=require&pgbouncer=true", "require"),
            ("postgresql://[::1]:5433/forge", "prefer"),
            ("postgres://%2Frun%2Fpostgresql/forge?sslmode=require", "disable"),
            ("postgres:///forge", "disable"),
        ] {
            assert_eq!(parse(url, &[("PGSSLMODE", "disable")]).unwrap().ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_password_comes_from_the_url_then_the_environment_then_a_private_file() {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join(".pgpass");
        fs::write(&file, "# mine\r\nother:*:*:*:no\r\ndb:5432:*:ann:a\\:b\\\\'c\r\n").unwrap();
        let password = |url, variable, mode| {
            fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
            let address = parse(url, &[("HOME", home.path().to_str().unwrap()), ("PGPASSWORD", variable)]).unwrap();
            address.config().unwrap().get_password().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        assert_eq!(password("postgres://ann:p@s%2F'\\s@db/x", "env", 0o600).unwrap(), "p@s/'\\s");
        assert_eq!(password("postgres://ann@db/x", "env", 0o600).unwrap(), "env");
        assert_eq!(password("postgres://ann@db/x", "", 0o600).unwrap(), "a:b\\'c");
        assert_eq!(password("postgres://ann@db/x", "", 0o644), None);
    }

    #[test]
    fn nothing_shows_a_password_that_was_not_escaped() {
        for url in ["ann:12/secret@db/x", "ann:secret?x@db/x", "ann:12?secret=@db/x", "db/x?password=a&secret"] {
            assert!(!parse(&format!("postgres://{url}"), &[]).err().unwrap().contains("secret"), "{url}");
        }
        assert_eq!(parse("postgres://ann:secret@db:6543/x?password=secret", &[]).unwrap().to_string(), "db:6543/x");
    }
}
