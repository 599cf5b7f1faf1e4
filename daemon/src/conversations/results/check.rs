//! Reading the stored results, to find damage before a recall does.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io;
use std::time::{Duration, Instant};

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
                let listed = index::having(folder, &[""])?.into_iter().map(|origin| origin.reference);
                indexes.insert(folder, listed.collect::<HashSet<_>>());
            }
            for reference in batch.iter().filter_map(|file| file.reference()) {
                // It may have moved to another batch meanwhile.
                if !sound.contains(&reference) && self.read(folder, reference)? == pack::Found::Damaged {
                    damaged += 1;
                } else {
                    unlisted += u64::from(!indexes[folder].contains(&reference));
                }
            }
            if started.elapsed() > PATIENCE {
                break;
            }
        }
        let (root, index) = (self.root.display(), index::FILE);
        let deleted =
            format!("{root} had damaged results ({damaged}), now deleted; a session that has them stores them again");
        let lost = format!(
            "{index} in {root} has lost lines ({unlisted}), so `recall` finds those results by reference but not by \
             path; `forgectl purge --all` starts anew"
        );
        Ok([(damaged > 0).then_some(deleted), (unlisted > 0).then_some(lost)].into_iter().flatten().collect())
    }
}
