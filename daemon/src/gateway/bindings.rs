//! What each gateway URL stands for. It is kept in a plain file, so that URLs work while the store does not.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::upstream::{Provider, Upstream};

/// A project, its upstreams and a mode.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Binding {
    pub root: PathBuf,
    pub anthropic: Option<Upstream>,
    pub openai: Option<Upstream>,
    pub observe: bool,
}

impl Binding {
    pub fn upstream(&self, provider: Provider) -> Upstream {
        let named = match provider {
            Provider::Anthropic => &self.anthropic,
            Provider::OpenAi => &self.openai,
        };
        named.clone().unwrap_or_else(|| provider.usual_upstream())
    }
}

/// The file's content.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bindings {
    /// Every port that a URL has named, oldest first.
    pub ports: Vec<u16>,
    pub by_token: HashMap<String, Arc<Binding>>,
}

#[derive(Debug, thiserror::Error)]
pub enum BindingsError {
    #[error("cannot use {}: {source}; make the folder writable and free some space", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{} is damaged ({source}); restore it, or delete it and ask for new gateway URLs", path.display())]
    Damaged { path: PathBuf, source: serde_json::Error },
}

impl Bindings {
    pub fn load(path: &Path) -> Result<Self, BindingsError> {
        match fs::read(path) {
            Ok(json) => {
                serde_json::from_slice(&json).map_err(|source| BindingsError::Damaged { path: path.into(), source })
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(source) => Err(BindingsError::Io { path: path.into(), source }),
        }
    }

    /// Replaces the file atomically with one that only the user can read.
    pub fn save(&self, path: &Path) -> Result<(), BindingsError> {
        let folder = path.parent().unwrap_or(path);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.as_file().sync_data()?;
            file.persist(path)?;
            File::open(folder)?.sync_all()
        };
        write().map_err(|source| BindingsError::Io { path: path.into(), source })
    }

    /// The binding's token, which is new if the binding is.
    pub fn token_for(&mut self, binding: &Binding) -> Result<String, getrandom::Error> {
        if let Some((token, _)) = self.by_token.iter().find(|(_, known)| ***known == *binding) {
            return Ok(token.clone());
        }
        let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        self.by_token.insert(token.clone(), Arc::new(binding.clone()));
        Ok(token)
    }
}
