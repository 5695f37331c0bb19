//! Keeps a cloud's short-lived credential fresh for the proxy, throughout a run.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use runpen_agents::CloudAccount;
use runpen_host::{Machine, Reporter};
use runpen_proxy::{CloudCredential, CloudSource, HostNetwork};
use runpen_secrets::Masker;
use tokio::sync::oneshot;

use crate::auth::cloud_fetch::{Fetched, Fetcher, Prompts};
use crate::auth::host_programs::without_boxs_code;

/// How long before its end a credential is renewed, and how long one with no known end is kept.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);
/// The least time between two renewals, unless the credential is refused or has ended.
const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(30);

pub struct CloudLogin {
    fetcher: Fetcher,
    /// Masks what goes into the store.
    masker: Arc<Masker>,
    /// `None` until there is a credential, and once that is refused.
    held: Mutex<Option<Held>>,
    /// Requests wait here, and so share one renewal.
    renewing: tokio::sync::Mutex<()>,
}

struct Held {
    fetched: Fetched,
    renew_at: Timestamp,
}

impl Held {
    fn new(fetched: Fetched, now: Timestamp) -> Self {
        let before_end = |end: Timestamp| end.checked_sub(MARGIN).unwrap_or(now);
        let renew_at = fetched.expires.map_or(now + MARGIN, before_end).max(now + RETRY_AFTER);
        Self { fetched, renew_at }
    }

    fn has_ended(&self, now: Timestamp) -> bool {
        self.fetched.expires.is_some_and(|end| end <= now)
    }

    fn is_fresh(&self, now: Timestamp) -> bool {
        now < self.renew_at && !self.has_ended(now)
    }
}

impl CloudLogin {
    /// `writable` are the folders that a box can write, in which no program is looked for.
    pub fn new(
        account: &CloudAccount,
        machine: &Machine,
        writable: &[&Path],
        network: HostNetwork,
        masker: Arc<Masker>,
    ) -> Self {
        let mut machine = machine.clone();
        machine.env.extend(account.env.clone());
        let machine = without_boxs_code(&machine, writable);
        let fetcher = Fetcher { account: account.clone(), machine, network };
        Self { fetcher, masker, held: Mutex::default(), renewing: Default::default() }
    }

    pub fn account(&self) -> &CloudAccount {
        &self.fetcher.account
    }

    /// Gets the credential on this thread, before the agent starts, and warns if there is none. The
    /// user may be asked to log in.
    pub fn fetch_first(&self, reporter: &dyn Reporter) {
        let cloud = self.account().cloud.name();
        let on_slow = || reporter.note(&format!("waiting for your credentials for {cloud}"));
        let mut outcome = self.renew(Prompts::Allowed(&on_slow));
        if outcome.is_err()
            && let Some(command) = &self.account().login_command
        {
            reporter.note(&format!("running your agent's command to log in to {cloud}"));
            outcome =
                self.fetcher.log_in(command).and_then(|()| self.renew(Prompts::Allowed(&on_slow)));
        }
        if let Err(problem) = outcome {
            reporter.warn(&self.explain(&problem));
        }
    }

    fn explain(&self, problem: &str) -> String {
        let cloud = self.account().cloud;
        format!(
            "there are no credentials for {}: {problem}; {}",
            cloud.name(),
            cloud.login_advice()
        )
    }

    /// Gets a new credential. Failing that, it gives the last one while that lasts.
    fn renew(&self, prompts: Prompts<'_>) -> Result<CloudCredential, String> {
        let outcome = self.fetcher.fetch(prompts);
        let now = Timestamp::now();
        let mut held = self.held.lock();
        let problem = match outcome.map(|fetched| Held::new(fetched, now)) {
            Ok(new) if new.has_ended(now) => "they have expired".into(),
            Ok(new) => {
                let credential = new.fetched.credential.clone();
                credential.add_secrets_to(&self.masker, &self.account().cloud.placeholder());
                *held = Some(new);
                return Ok(credential);
            }
            Err(problem) => problem,
        };
        let last = held.as_mut().filter(|last| !last.has_ended(now)).ok_or(problem)?;
        last.renew_at = now + RETRY_AFTER;
        Ok(last.fetched.credential.clone())
    }
}

#[async_trait]
impl CloudSource for CloudLogin {
    async fn current(self: Arc<Self>) -> Result<CloudCredential, String> {
        let _renewing = self.renewing.lock().await;
        if let Some(held) = self.held.lock().as_ref().filter(|held| held.is_fresh(Timestamp::now()))
        {
            return Ok(held.fetched.credential.clone());
        }
        // The thread is not the runtime's, so that the end of the run does not wait for it.
        let (sender, renewed) = oneshot::channel();
        let login = self.clone();
        let thread =
            std::thread::Builder::new().spawn(move || sender.send(login.renew(Prompts::Forbidden)));
        thread.map_err(|error| self.explain(&error.to_string()))?;
        let outcome = renewed.await.unwrap_or_else(|error| Err(error.to_string()));
        outcome.map_err(|problem| self.explain(&problem))
    }

    fn rejected(&self, credential: &CloudCredential) {
        self.held.lock().take_if(|held| held.fetched.credential == *credential);
    }
}

#[cfg(test)]
mod tests {
    use runpen_secrets::Secret;

    use super::*;

    #[test]
    fn a_credential_is_renewed_before_it_ends_and_is_never_used_after() {
        let start = Timestamp::UNIX_EPOCH;
        let after = |seconds| start + SignedDuration::from_secs(seconds);
        // A lifetime, and the first second at which the credential is no longer fresh.
        for (lifetime, stale_at) in
            [(Some(3600), 3300), (Some(120), 30), (Some(10), 10), (None, 300)]
        {
            let credential = CloudCredential::BearerToken(Secret::new("token"));
            let held = Held::new(Fetched { credential, expires: lifetime.map(after) }, start);
            assert!(held.is_fresh(after(stale_at - 1)), "{lifetime:?}");
            assert!(!held.is_fresh(after(stale_at)), "{lifetime:?}");
        }
    }
}
