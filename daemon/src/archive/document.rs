//! The form of an export: `{"format": "forge-export", "version": 2, "records": [...]}`.

use std::fmt;
use std::io::{BufRead, BufReader, Read};

use forge_routing::History;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::ceilings::Ceilings;
use crate::error::Error;
use crate::ledger::{Entry, Run, UnitRecord};

pub const FORMAT: &str = "forge-export";
pub const VERSION: u32 = 2;

/// Each record but the user's belongs to the `Project` before it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Project {
        path: String,
    },
    History(History),
    /// The latest finished runs, newest first.
    RecentRuns(Vec<Run>),
    Ceilings(Ceilings),
    UserCeilings(Ceilings),
    Unit(UnitRecord),
    Entry {
        id: String,
        entry: Box<Entry>,
    },
}

/// Hands over each record as it is read, and stops at the first error.
pub fn read(source: impl Read, each: impl FnMut(Record) -> Result<(), Error>) -> Result<(), Error> {
    let mut source = BufReader::new(source);
    if source.fill_buf().is_ok_and(|start| start.starts_with("\u{feff}".as_bytes())) {
        source.consume('\u{feff}'.len_utf8());
    }
    let mut reader = Reader { each, failure: None };
    let mut json = serde_json::Deserializer::from_reader(source);
    let parsed = json.deserialize_map(&mut reader).and_then(|()| json.end());
    let invalid = |error| Error::Invalid(format!("this is not a whole file from `forgectl export`: {error}"));
    parsed.map_err(|error| reader.failure.unwrap_or_else(|| invalid(error)))
}

struct Reader<F> {
    each: F,
    failure: Option<Error>,
}

impl<'de, F: FnMut(Record) -> Result<(), Error>> Visitor<'de> for &mut Reader<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with format, version and records")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (mut format, mut version) = (String::new(), None);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "format" => format = map.next_value()?,
                "version" => version = Some(map.next_value::<u32>()?),
                "records" if version.is_none_or(|version| version <= VERSION) => map.next_value_seed(&mut *self)?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        match version {
            Some(1..=VERSION) if format == FORMAT => Ok(()),
            Some(version) if format == FORMAT => {
                Err(de::Error::custom(format!("its version, {version}, needs a newer Forge")))
            }
            _ => Err(de::Error::custom(format!("it lacks \"format\": \"{FORMAT}\" or a version"))),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut records: A) -> Result<(), A::Error> {
        while let Some(record) = records.next_element()? {
            (self.each)(record).map_err(|failure| {
                self.failure = Some(failure);
                de::Error::custom("stopped")
            })?;
        }
        Ok(())
    }
}

impl<'de, F: FnMut(Record) -> Result<(), Error>> DeserializeSeed<'de> for &mut Reader<F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, records: D) -> Result<(), D::Error> {
        records.deserialize_seq(self)
    }
}
