//! Where one user's daemon keeps its files.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::{env, fmt, io};

use etcetera::BaseStrategy;

/// macOS allows 104 bytes for a socket's path, and Linux 108.
const MAX_SOCKET_PATH_BYTES: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error("cannot tell where your home folder is; set HOME or FORGE_HOME")]
    Unknown,
    #[error("cannot write to {path}: {source}; make it writable, or set FORGE_HOME to a folder that is")]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("{0} is not private to you; remove it, or set FORGE_HOME to a shorter path")]
    NotPrivate(PathBuf),
}

/// `FORGE_HOME`, else the platform's folders for data and configuration.
#[derive(Clone, Debug)]
pub struct Home {
    data: PathBuf,
    config: PathBuf,
}

impl Home {
    pub fn from_env() -> Result<Self, HomeError> {
        if let Some(dir) = env::var_os("FORGE_HOME").filter(|dir| !dir.is_empty()) {
            return Ok(Self::at(path::absolute(dir).map_err(|_| HomeError::Unknown)?));
        }
        let platform = etcetera::base_strategy::choose_native_strategy().map_err(|_| HomeError::Unknown)?;
        Ok(Self { data: platform.data_dir().join("forge"), config: platform.config_dir().join("forge") })
    }

    /// Everything in one folder, given as an absolute path.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        let data: PathBuf = dir.into().components().collect();
        Self { config: data.clone(), data }
    }

    pub fn data_dir(&self) -> &Path {
        &self.data
    }

    /// Holds the user's own `PREFERENCES.md`.
    pub fn config_dir(&self) -> &Path {
        &self.config
    }

    pub fn log(&self) -> PathBuf {
        self.data.join("forged.log")
    }

    /// Locked by the running daemon, and holding its [`Instance`].
    pub fn lock(&self) -> PathBuf {
        self.data.join("forged.lock")
    }

    /// Beside the store, since sessions disagree about `XDG_RUNTIME_DIR`; under `/tmp` if that path is too long.
    pub fn socket(&self) -> PathBuf {
        let beside = self.data.join("forged.sock");
        if beside.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
            return beside;
        }
        let digest = blake3::hash(self.data.as_os_str().as_encoded_bytes()).to_hex();
        format!("/tmp/forge-{}/{}.sock", rustix::process::geteuid().as_raw(), &digest[..16]).into()
    }

    /// Where the daemon takes each [`Loan`](crate::Loan).
    pub fn loan_socket(&self) -> PathBuf {
        self.socket().with_extension("loan")
    }

    /// Where the daemon speaks JSON with agents' plugins.
    pub fn plugin_socket(&self) -> PathBuf {
        self.socket().with_extension("json")
    }

    /// Creates the folders for data and for the socket, private to the user.
    pub fn prepare(&self) -> Result<(), HomeError> {
        let create = |path: &Path| {
            let made =
                DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| fs::symlink_metadata(path));
            made.map_err(|source| HomeError::Unwritable { path: path.to_owned(), source })
        };
        create(&self.data)?;
        if let Some(shared) = self.socket().parent().filter(|dir| *dir != self.data) {
            let found = create(shared)?;
            if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0 {
                return Err(HomeError::NotPrivate(shared.to_owned()));
            }
        }
        Ok(())
    }

    /// The daemon that holds the lock now.
    pub fn running(&self) -> Option<Instance> {
        fs::File::open(self.lock()).ok()?.try_lock_shared().err().and_then(|_| self.instance())
    }

    /// The daemon that last held the lock.
    pub fn instance(&self) -> Option<Instance> {
        let text = fs::read_to_string(self.lock()).ok()?;
        let (pid, version) = text.trim().split_once(' ')?;
        Some(Instance { pid: pid.parse().ok()?, version: version.to_owned() })
    }
}

/// What a daemon says of itself in its lock file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub pid: u32,
    pub version: String,
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.pid, self.version)
    }
}
