//! The store's quota, as it stands while a run goes on.

use std::time::SystemTime;

use runpen_host::{Error, Machine, Silent};

use crate::settings::{load_user_file, user_file_path};

/// The quota that a run began with. The default knows none, and so reads the settings when asked.
#[derive(Clone, Default)]
pub struct Quota(Option<ReadQuota>);

#[derive(Clone)]
struct ReadQuota {
    bytes: Option<u64>,
    settings_modified: Option<SystemTime>,
}

/// When the user's settings were last saved. `None` if there are none.
pub fn settings_modified(machine: &Machine) -> Option<SystemTime> {
    user_file_path(machine).metadata().and_then(|meta| meta.modified()).ok()
}

impl Quota {
    /// `settings_modified` must have been taken before `bytes` was read.
    pub(crate) fn new(bytes: Option<u64>, settings_modified: Option<SystemTime>) -> Self {
        Self(Some(ReadQuota { bytes, settings_modified }))
    }

    /// The quota in bytes, or `None` for no limit. Runs are removed by it, so settings that were saved
    /// during the run are read again.
    pub fn current(&self, machine: &Machine) -> Result<Option<u64>, Error> {
        match &self.0 {
            Some(read) if read.settings_modified == settings_modified(machine) => Ok(read.bytes),
            _ => Ok(load_user_file(machine, None, &Silent)?.quota),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_that_is_lifted_during_the_run_removes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let machine = Machine { config: folder.path().into(), ..Machine::default() };
        let quota = Quota::new(Some(1000), settings_modified(&machine));
        assert_eq!(quota.current(&machine).unwrap(), Some(1000));

        std::fs::write(user_file_path(&machine), "store.quota = 'off'").unwrap();
        assert_eq!(quota.current(&machine).unwrap(), None);
    }
}
