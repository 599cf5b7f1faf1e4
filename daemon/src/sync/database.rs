//! A connection to the [`Database`]: bringing its schema up to date, and calling its one function. All of it blocks.

use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, SimpleQueryMessage};
use tokio_util::sync::CancellationToken;

use super::messages::{Ask, News};
use super::{Address, tls};

/// Each takes the schema from the version before it to its own.
const MIGRATIONS: [&str; 1] = [include_str!("schema/1.sql")];
pub const VERSION: usize = MIGRATIONS.len();
const OLDEST_SERVER: u32 = 15;
/// For connecting, and for a small exchange.
const PATIENCE: Duration = Duration::from_secs(15);
/// A larger one gets a second more for so many bytes.
const BYTES_A_SECOND: usize = 20_000;
/// The catalog is read, and not its caches, which may not yet show what another machine has just made.
const SURVEY: &str = "
    select session_user, current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
        exists (select from pg_namespace where nspname = 'forge'),
        exists (select from pg_tables where (schemaname, tablename) = ('forge', 'version'))";

/// Each message is for the user, and holds no password.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The connection was lost, and a new one may do.
    #[error("{0}")]
    Cut(String),
    /// The database is well, and would not do what the user asked.
    #[error("{0}")]
    Refused(String),
    #[error("the database lacks changes that it had, so it was restored or is another")]
    Rewound,
    #[error("{0}")]
    Other(String),
    #[error(transparent)]
    Store(#[from] crate::store::StoreError),
}

pub struct Database {
    pub person: String,
    client: Client,
    connection: AbortHandle,
    address: Address,
    ended: CancellationToken,
}

impl Drop for Database {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl Database {
    /// Nothing waits for the network once `ended` is cancelled.
    pub fn open(address: &Address, ended: &CancellationToken) -> Result<Self, Failure> {
        let config = address.config().map_err(Failure::Other)?;
        let tls = tls::connector(address).map_err(|error| Failure::Other(format!("cannot use TLS: {error}")))?;
        let (client, connection) = wait(address, ended, PATIENCE, config.connect(tls))?;
        let (connection, address, ended) = (tokio::spawn(connection).abort_handle(), address.clone(), ended.clone());
        let mut database = Self { person: String::new(), client, connection, address, ended };
        if database.version()?.1 < VERSION {
            database.migrate()?;
        }
        Ok(database)
    }

    /// The first row, as text.
    fn run(&self, sql: &str) -> Result<Vec<String>, Failure> {
        let messages = wait(&self.address, &self.ended, PATIENCE, self.client.simple_query(sql))?;
        let row =
            messages.into_iter().find_map(|it| if let SimpleQueryMessage::Row(row) = it { Some(row) } else { None });
        Ok(row.iter().flat_map(|row| (0..row.len()).map(|at| row.get(at).unwrap_or_default().to_owned())).collect())
    }

    /// Whether the schema is there, and its version.
    fn version(&mut self) -> Result<(bool, usize), Failure> {
        let [person, server, encoding, has_schema, has_version] = self.run(SURVEY)?.try_into().unwrap_or_default();
        self.person = person;
        if server.parse().is_ok_and(|server: u32| server < OLDEST_SERVER)
            || !["UTF8", "SQL_ASCII"].contains(&&*encoding)
        {
            let has = format!("{} is PostgreSQL {server} in {encoding}", self.address);
            return Err(Failure::Other(format!("{has}; Forge needs {OLDEST_SERVER} or later, and a database in UTF8")));
        }
        let version = if has_version == "t" { self.run("select version from forge.version")? } else { Vec::new() };
        match version.first().and_then(|version| version.parse().ok()).unwrap_or(0) {
            newer if newer > VERSION => Err(Failure::Other(format!(
                "the schema in {} has version {newer}, from a newer Forge, and has been left as it is; upgrade Forge",
                self.address
            ))),
            version => Ok((has_schema == "t", version)),
        }
    }

    /// In one transaction, which a failure rolls back by ending the connection.
    fn migrate(&mut self) -> Result<(), Failure> {
        self.run(
            "begin isolation level read committed; set local idle_in_transaction_session_timeout = '15s';
             select pg_advisory_xact_lock(hashtext('forge schema'))",
        )?;
        let (has_schema, version) = self.version()?;
        let create = if has_schema { "" } else { "create schema forge;" };
        self.run(&format!("{create}{}commit", MIGRATIONS[version..].concat())).map(drop)
    }

    /// One statement, unnamed and in no transaction, so that a pooler may give each to another server.
    pub fn exchange(&self, ask: &Ask) -> Result<News, Failure> {
        // All of the person's totals may be many.
        let is_long = ask.days.as_ref().is_some_and(|days| days.own && days.since == 0);
        let [ask, entries] = [serde_json::to_string(ask), serde_json::to_string(&ask.entries)]
            .map(|json| json.expect("an exchange serialises to JSON"));
        let for_size = Duration::from_secs(((ask.len() + entries.len()) / BYTES_A_SECOND) as u64);
        let patience = PATIENCE * if is_long { 8 } else { 1 } + for_size;
        let sql = "select forge.exchange($1::jsonb, $2::json)::text";
        let call = async { self.client.query_typed_one(sql, &[(&ask, Type::TEXT), (&entries, Type::TEXT)]).await };
        let row = wait(&self.address, &self.ended, patience, call)?;
        let unreadable = |cause: String| Failure::Other(format!("cannot read the answer of {}: {cause}", self.address));
        serde_json::from_str(row.try_get(0).map_err(|error| unreadable(error.to_string()))?)
            .map_err(|error| unreadable(error.to_string()))
    }
}

fn wait<T>(
    address: &Address,
    ended: &CancellationToken,
    patience: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Failure> {
    match Handle::current().block_on(ended.run_until_cancelled(async { tokio::time::timeout(patience, work).await })) {
        Some(Ok(done)) => done.map_err(|error| explain(address, &error)),
        _ => Err(Failure::Other(format!("{address} does not answer; check the host, the port and the network"))),
    }
}

fn explain(address: &Address, error: &tokio_postgres::Error) -> Failure {
    let password = match address.has_open_password_file() {
        true => "the password file was passed over because others can read it, so run chmod 600 on it",
        false => "check the role, and the password in the URL, PGPASSWORD or ~/.pgpass",
    };
    let Some(said) = error.as_db_error() else {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let cause = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let advice = match &cause {
            cause if cause.contains("certificate") => {
                "name its authority's PEM file with ?sslrootcert=FILE, and use the host's name as its certificate has it"
            }
            cause if cause.contains("does not support TLS") => {
                "turn TLS on there, or on a network that you trust add ?sslmode=disable"
            }
            cause if cause.contains("password") => password,
            _ => {
                return Failure::Cut(format!(
                    "cannot reach {address}: {cause}; check the host, the port and that it runs"
                ));
            }
        };
        return Failure::Other(format!("cannot connect to {address}: {cause}; {advice}"));
    };
    let advice = match said.code() {
        code if code.code() == "FG002" => return Failure::Refused(said.message().into()),
        code if code.code() == "FG003" => return Failure::Rewound,
        // A new connection looks at the schema again.
        code if code.code() == "FG001" || code.code().starts_with("57P") || *code == SqlState::INVALID_SCHEMA_NAME => {
            return Failure::Cut(format!("{address} says: {}", said.message()));
        }
        code if code.code().starts_with("28") => password,
        &SqlState::INVALID_CATALOG_NAME => "create the database, or name another",
        &SqlState::INSUFFICIENT_PRIVILEGE => {
            "the first role to join needs CREATE on the database, and only it can upgrade the schema. Others need \
             GRANT USAGE ON SCHEMA forge TO role; GRANT EXECUTE ON FUNCTION forge.exchange TO role"
        }
        _ => "nothing is lost, and Forge will try again",
    };
    Failure::Other(format!("{address} says: {}; {advice}", said.message()))
}
