//! Joins the user's settings to the prices and the caps by which runs are counted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use runpen_cost::{Pricing, UserPrices, update_spending};
use runpen_host::{Error, Machine, Reporter, Silent};
use runpen_run::SpendingRules;
use runpen_store::Summary;
use runpen_timeline::Timeline;

use crate::caps::CapFlags;
use crate::settings::{Settings, load_user_file};

fn pricing(machine: &Machine, settings: &Settings) -> Pricing {
    let providers = settings.providers.iter();
    let provider_urls =
        providers.map(|(name, endpoint)| (name.clone(), endpoint.url.clone())).collect();
    Pricing::new(machine, UserPrices { prices: settings.prices.clone(), provider_urls })
}

/// The rules of a run that has these `flags`, which beat the settings.
pub fn spending_rules(machine: &Machine, settings: &Settings, flags: CapFlags) -> SpendingRules {
    SpendingRules {
        caps: flags.or(settings.caps).caps(),
        pricing: pricing(machine, settings),
        shared: None,
    }
}

/// The rules of `replay --loose`. The project's settings, which a box can write, play no part in a replay.
pub fn loose_spending_rules(
    machine: &Machine,
    recorded: &Timeline,
    flags: CapFlags,
) -> Result<SpendingRules, Error> {
    let settings = load_user_file(machine, Some(recorded.project()), &Silent)?;
    Ok(spending_rules(machine, &settings, flags))
}

/// Today's prices for stored runs, by the settings of each run's project.
pub struct CurrentPrices<'a> {
    machine: &'a Machine,
    /// Hears of settings that cannot be read, and is then taken away.
    reporter: Option<&'a dyn Reporter>,
    by_project: HashMap<PathBuf, Pricing>,
}

impl<'a> CurrentPrices<'a> {
    pub fn new(machine: &'a Machine, reporter: &'a dyn Reporter) -> Self {
        Self { machine, reporter: Some(reporter), by_project: HashMap::new() }
    }

    /// A mistake in the settings does not keep a run from being shown.
    pub fn of(&mut self, project: &Path) -> &Pricing {
        self.by_project.entry(project.into()).or_insert_with(|| {
            let settings =
                load_user_file(self.machine, Some(project), &Silent).unwrap_or_else(|error| {
                    if let Some(reporter) = self.reporter.take() {
                        reporter.warn(&format!("your own prices are left out: {error}"));
                    }
                    Settings::default()
                });
            pricing(self.machine, &settings)
        })
    }

    /// Brings the cost in `summary` up to date.
    pub fn update(&mut self, summary: &mut Summary) {
        // A run that has called no model needs no settings.
        if summary.spending.as_ref().is_none_or(|spending| !spending.expenses.is_empty()) {
            let machine = self.machine;
            update_spending(machine, self.of(summary.project.path()), summary);
        }
    }
}
