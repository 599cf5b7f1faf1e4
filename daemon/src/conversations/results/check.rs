//! Reading every stored result, to find damage before a recall does.

use std::collections::HashMap;
use std::{fs, io};

use super::pack::{self, Found};
use super::{Results, index, list, unless_missing};

impl Results {
    /// What is wrong, for the user. A damaged result is deleted, so that the next request that has it stores it again.
    pub fn check(&self) -> io::Result<Vec<String>> {
        let (mut damaged, mut unlisted, mut indexes) = (0, 0, HashMap::new());
        for file in list(&self.root) {
            let Some((reference, folder)) = file.reference().zip(file.path.parent()) else { continue };
            if matches!(pack::read(folder, reference)?, Found::Damaged) {
                self.deleting(|| unless_missing(fs::remove_file(&file.path)))?;
                damaged += 1;
                continue;
            }
            if !indexes.contains_key(folder) {
                // A result is written before its line.
                let _no_one_adds = self.files.write();
                indexes.insert(folder.to_owned(), index::references(folder)?);
            }
            unlisted += u64::from(!indexes[folder].contains(&reference));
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
