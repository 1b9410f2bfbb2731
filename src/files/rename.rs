//! Replaces and removes files that may be mapped, as `IN` is when it is also `OUT`.
//!
//! Unix allows both. Windows allows neither, but lets such a file be renamed, and deletes it once it is closed.

use std::path::Path;
use std::{fs, io};

use tempfile::{NamedTempFile, TempPath};

use super::folder_of;

/// Has `create` make a file under an unused name in the target's folder.
pub(super) fn beside<T>(
    target: &Path,
    create: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".onnxprep-").make_in(folder_of(target), create)
}

/// Gives the draft the target's name.
pub(super) fn put_in_place(draft: TempPath, target: &Path) -> io::Result<()> {
    match draft.persist(target) {
        Err(failure) if cfg!(windows) && target.is_file() => in_two_steps(failure.path, target),
        outcome => outcome.map_err(|failure| failure.error),
    }
}

/// Moves the target aside first. A kill between the two steps leaves the old file under its hidden name.
fn in_two_steps(draft: TempPath, target: &Path) -> io::Result<()> {
    let mut aside = beside(target, |aside| fs::rename(target, aside))?.into_temp_path();
    aside.disable_cleanup(true);
    if let Err(failure) = draft.persist(target) {
        fs::rename(&aside, target)?;
        return Err(failure.error);
    }
    remove(&aside);
    Ok(())
}

/// Removes a file that nothing needs any more. One that stays only takes room.
pub(crate) fn remove(path: &Path) {
    if fs::remove_file(path).is_err() {
        #[cfg(windows)]
        let _ = super::system::deleted_on_closing().open(path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_steps_leave_only_the_new_file_or_only_the_old() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("model");
        let draft = || beside(&target, |path| fs::write(path, "new")).unwrap().into_temp_path();
        let state = || (fs::read_dir(&folder).unwrap().count(), fs::read_to_string(&target).unwrap());
        fs::write(&target, "old").unwrap();

        let lost = draft();
        fs::remove_file(&lost).unwrap();
        assert!(in_two_steps(lost, &target).is_err());
        assert_eq!(state(), (1, "old".into()));

        in_two_steps(draft(), &target).unwrap();
        assert_eq!(state(), (1, "new".into()));
    }
}
