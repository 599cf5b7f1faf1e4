//! Deleting stored results and the files of conversations: on request, by age, and over the cap.

use std::sync::atomic::Ordering;
use std::time::SystemTime;
use std::{fs, io};

use forge_config::StoredResults;
use jiff::Timestamp;

use super::{Purged, Results, index, list, room, unless_missing};

impl Results {
    /// Of one project, or of all that there ever were.
    pub fn purge(&self, project: Option<&str>) -> io::Result<Purged> {
        let folder = self.root.join(project.unwrap_or_default());
        self.deleting(|| {
            let results: Vec<_> = list(&folder).filter(|file| file.reference().is_some()).collect();
            unless_missing(fs::remove_dir_all(self.conversations.join(project.unwrap_or_default())))?;
            unless_missing(fs::remove_dir_all(&folder))?;
            Ok(Purged { results: results.len() as u64, bytes: results.iter().map(|file| file.bytes).sum() })
        })
    }

    /// Deletes what is past the age limit, then the least recently used until the rest is well under the cap.
    pub fn sweep(&self, limits: StoredResults, now: SystemTime) -> io::Result<()> {
        let counted = self.bytes.load(Ordering::Relaxed);
        let mut files: Vec<_> = list(&self.root).chain(list(&self.conversations)).collect();
        let mut total: u64 = files.iter().map(|file| file.bytes).sum();
        let target = if total > limits.max_bytes { room(limits) } else { total };
        let indexes: Vec<_> = files.extract_if(.., |file| file.path.ends_with(index::FILE)).collect();
        files.sort_by_key(|file| file.used);
        for file in &files {
            if total <= target && now.duration_since(file.used).unwrap_or_default() <= limits.max_age {
                break;
            }
            self.deleting(|| {
                if fs::metadata(&file.path).and_then(|found| found.modified()).is_ok_and(|used| used == file.used) {
                    fs::remove_file(&file.path)?;
                    total -= file.bytes;
                }
                io::Result::Ok(())
            })?;
        }
        let oldest = now.checked_sub(limits.max_age).and_then(|time| time.try_into().ok()).unwrap_or(Timestamp::MIN);
        for folder in indexes.iter().filter_map(|index| index.path.parent()) {
            let _rewriting = self.files.write();
            let stored = fs::read_dir(folder).into_iter().flatten().flatten();
            let stored = stored.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect();
            total = total.saturating_sub(index::retain(folder, &stored, oldest)?);
        }
        self.bytes.fetch_add(total.wrapping_sub(counted), Ordering::Relaxed);
        Ok(())
    }
}
