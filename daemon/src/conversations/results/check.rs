//! Reading the stored results, to find damage before a recall does.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};
use std::{fs, io};

use super::{Results, index, list, pack, unless_missing};

/// After this the older results go unread. A recall still checks each one that it gives.
const PATIENCE: Duration = Duration::from_secs(1);

impl Results {
    /// What is wrong, for the user. A damaged result is deleted, so that the next request that has it stores it again.
    pub fn check(&self) -> io::Result<Vec<String>> {
        let (started, mut damaged, mut unlisted, mut indexes) = (Instant::now(), 0, 0, HashMap::new());
        let mut files: Vec<_> = list(&self.root).filter(|file| file.reference().is_some()).collect();
        files.sort_by_key(|file| (Reverse(file.used), file.inode));
        for batch in files.chunk_by(|one, other| one.inode == other.inode) {
            let (path, folder) = (&batch[0].path, batch[0].path.parent().unwrap_or(&self.root));
            let Some(sound) = unless_missing(pack::sound(path))? else { continue };
            if !indexes.contains_key(folder) {
                // A result is written before its line.
                let _no_one_adds = self.files.write();
                indexes.insert(folder, index::read(folder)?.map(|origin| origin.reference).collect::<HashSet<_>>());
            }
            for reference in batch.iter().filter_map(|file| file.reference()) {
                // It may have moved to another batch meanwhile.
                if !sound.contains(&reference) && matches!(pack::read(folder, reference)?, pack::Found::Damaged) {
                    self.deleting(|| unless_missing(fs::remove_file(folder.join(reference.to_string()))))?;
                    damaged += 1;
                } else {
                    unlisted += u64::from(!indexes[folder].contains(&reference));
                }
            }
            if started.elapsed() > PATIENCE {
                break;
            }
        }
        let root = self.root.display();
        let findings = [
            (
                damaged,
                format!(
                    "{root} had damaged results ({damaged}), now deleted; a session that has them stores them again"
                ),
            ),
            (
                unlisted,
                format!(
                    "{} in {root} has lost lines ({unlisted}), so `recall` finds those results by reference but not by \
                 path; `forgectl purge --all` starts anew",
                    index::FILE
                ),
            ),
        ];
        Ok(findings.into_iter().filter(|(count, _)| *count > 0).map(|(_, finding)| finding).collect())
    }
}
