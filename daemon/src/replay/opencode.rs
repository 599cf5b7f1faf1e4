//! opencode's own store, which is a SQLite database. A [`Store`] reads as lines in the form of its exports, a message each.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};

const MAGIC: &[u8; 16] = b"SQLite format 3\0";
/// Each version has some of these.
const SESSION_TABLES: [&str; 2] = ["session", "session_v2"];
const MESSAGE_TABLES: [&str; 2] = ["message", "session_message"];
const MESSAGE_QUERIES: [&str; 2] = [
    r#"SELECT '{"info":' || data || ',"parts":[' ||
           coalesce((SELECT group_concat(data ORDER BY id) FROM part WHERE message_id = message.id), '') || ']}'
       FROM message WHERE session_id = ?1 AND {changed} >= ?2 ORDER BY time_created, id"#,
    r#"SELECT '{"role":' || json_quote(type) || ',"info":' || data || '}'
       FROM session_message WHERE session_id = ?1 AND {changed} >= ?2 AND type IN ('user', 'assistant', 'compaction') ORDER BY seq"#,
];

pub struct Store {
    database: Connection,
    /// In Unix milliseconds.
    since: i64,
    /// The id and the `info` of those still to be read, the newest first.
    sessions: Vec<(String, String)>,
    lines: Cursor<Vec<u8>>,
}

pub fn is_database(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *MAGIC
}

impl Store {
    /// Changes nothing, and works while opencode is running. With `since`, it has only the messages changed from then on.
    pub fn open(path: &Path, since: Option<Timestamp>) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let mut log = path.clone().into_os_string();
        log.push("-wal");
        // With no log beside it the database is closed, and SQLite would make one even to read.
        let mode = if PathBuf::from(log).exists() { "mode=ro" } else { "immutable=1" };
        let uri = format!("file:{}?{mode}", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let database = Connection::open_with_flags(uri, flags).map_err(io::Error::other)?;
        database.execute_batch("BEGIN").map_err(io::Error::other)?;
        let (is_whole, since) = (since.is_none(), since.map_or(i64::MIN, |since| since.as_millisecond()));
        let mut sessions = sessions(&database, since).map_err(io::Error::other)?;
        if sessions.is_empty() && is_whole {
            return Err(io::Error::other("it is a database with no session of opencode's"));
        }
        sessions.reverse();
        Ok(Self { database, since, sessions, lines: Cursor::default() })
    }

    /// A session that is in both forms has been migrated, so the longer one holds all of it.
    fn messages(&self, session: &str) -> rusqlite::Result<Vec<Vec<u8>>> {
        let mut longest = Vec::new();
        for (table, query) in MESSAGE_TABLES.into_iter().zip(MESSAGE_QUERIES) {
            if self.database.table_exists(None, table)? {
                let mut query = self.database.prepare(&query.replace("{changed}", changed(&self.database, table)?))?;
                let rows = query.query_map((session, self.since), |row| Ok(row.get_ref(0)?.as_bytes()?.to_vec()))?;
                longest = std::cmp::max_by_key(rows.collect::<Result<_, _>>()?, longest, Vec::len);
            }
        }
        Ok(longest)
    }
}

/// The column that tells when a message last changed.
fn changed(database: &Connection, table: &str) -> rusqlite::Result<&'static str> {
    for column in ["time_updated", "time_created"] {
        if database.column_exists(None, table, column)? {
            return Ok(column);
        }
    }
    Ok("0")
}

/// Those with a message that has changed `since`, the oldest first.
fn sessions(database: &Connection, since: i64) -> rusqlite::Result<Vec<(String, String)>> {
    let (mut selects, mut active) = (Vec::new(), Vec::new());
    for table in MESSAGE_TABLES {
        if database.table_exists(None, table)? {
            active.push(format!("SELECT session_id FROM {table} WHERE {} >= ?1", changed(database, table)?));
        }
    }
    for table in SESSION_TABLES {
        if database.table_exists(None, table)? {
            selects.push(format!("SELECT id, parent_id, directory, time_created FROM {table}"));
        }
    }
    if selects.is_empty() || active.is_empty() {
        return Ok(Vec::new());
    }
    let info = "'id', id, 'parentID', parent_id, 'directory', directory, 'time', json_object('created', time_created)";
    let (all, active) = (selects.join(" UNION "), active.join(" UNION "));
    let query = format!(
        "SELECT id, json_object({info}) FROM ({all}) WHERE id IN ({active}) GROUP BY id ORDER BY time_created, id"
    );
    database.prepare(&query)?.query_map([since], |row| row.try_into())?.collect()
}

impl Read for Store {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.lines.position() == self.lines.get_ref().len() as u64
            && let Some((id, info)) = self.sessions.pop()
        {
            let mut lines = Vec::new();
            for message in self.messages(&id).map_err(io::Error::other)? {
                lines.extend(format!(r#"{{"info":{info},"messages":["#).as_bytes());
                lines.extend(message.iter().filter(|byte| **byte != b'\n'));
                lines.extend(b"]}\n");
            }
            self.lines = Cursor::new(lines);
        }
        self.lines.read(buffer)
    }
}
