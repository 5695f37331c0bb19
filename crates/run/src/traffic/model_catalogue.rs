//! Finds OpenCode's catalogue of providers and models, in which a fork looks its provider up.

use runpen_host::Machine;
use runpen_timeline::Timeline;
use serde_json::Value;

/// The catalogue that the run's agent fetched, or else the one in OpenCode's cache, or else null.
pub fn model_catalogue(machine: &Machine, recorded: &Timeline) -> Value {
    // A catalogue says which key goes to which URL, so an imported one cannot be trusted.
    let trusted_responses = match recorded.launch.imported {
        Some(_) => &[][..],
        None => &recorded.aux_responses,
    };
    let fetched = trusted_responses
        .iter()
        .filter(|response| response.status == 200 && response.url.ends_with("/api.json"))
        .filter_map(|response| recorded.record.objects.get(response.content).ok());
    let cached = std::fs::read(runpen_agents::catalogue_file(&machine.env, &machine.home));
    fetched
        .chain(cached)
        .filter_map(|text| serde_json::from_slice(&text).ok())
        .find(Value::is_object)
        .unwrap_or_default()
}
