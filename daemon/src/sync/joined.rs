//! Which database this machine has [`Joined`], and under what name.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::Address;
use crate::error::Error;
use crate::ledger::shared::plain;
use crate::store::files::{replace, unless_missing};
use crate::words::host_name;

/// What the user gave. It may hold a password, so it has a private file, which can be deleted, and not a row of the store.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Joined {
    pub address: Address,
    pub machine: Option<String>,
}

impl Joined {
    /// A copy of a home on another machine is named after that, unless the user gave a name.
    pub fn machine(&self) -> String {
        plain(&self.machine.clone().unwrap_or_else(host_name))
    }

    /// The database that was joined by command, else that of the environment, which is never written down.
    pub fn given(file: &Path) -> Result<Option<Self>, String> {
        let unreadable = |cause: String| format!("cannot read {}: {cause}; join again", file.display());
        if let Some(json) = unless_missing(fs::read(file)).map_err(|error| unreadable(error.to_string()))? {
            return serde_json::from_slice(&json).map_err(|_| unreadable("it is damaged".into()));
        }
        let all =
            env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let env: BTreeMap<_, _> = all.filter(|(_, value)| !value.trim().is_empty()).collect();
        let Some(url) = env.get("FORGE_SYNC_URL") else { return Ok(None) };
        let dir = Path::new(env.get("PWD").map_or("/", String::as_str));
        let address = Address::parse(url, &env, dir).map_err(|cause| format!("FORGE_SYNC_URL: {cause}"))?;
        tracing::info!("FORGE_SYNC_URL joins {address}. {}", forge_api::WHAT_IS_SENT);
        Ok(Some(Self { address, machine: env.get("FORGE_MACHINE").cloned() }))
    }

    pub fn save(&self, file: &Path) -> Result<(), Error> {
        let written = serde_json::to_vec(self).map_err(Into::into).and_then(|json| replace(file, &json));
        written.map_err(|error| Error::Unmet(format!("cannot write {}: {error}", file.display())))
    }
}
