//! Reads all tools' settings twice: first for their registries, and then to filter them.

use runpen_files::Dir;

use crate::filter::{Filter, Input, expanded};
use crate::formats::{Editor, rewrite};
use crate::outcome::{Carried, LeftOut, Reason};
use crate::references::names_in;
use crate::registries::{Registries, may_be_reached};
use crate::request::Request;
use crate::secret_names::sounds_secret;
use crate::sources::{MAX_FILE_LEN, Source, sources_of};
use crate::table::TOOLS;
use crate::tool::Tool;

/// All that the user has for one tool.
struct Found<'a> {
    tool: &'static Tool,
    sources: Vec<Source>,
    variables: Vec<Variable<'a>>,
}

struct Variable<'a> {
    name: &'a str,
    key: &'a str,
    value: &'a str,
}

/// Works out what a box gets of the user's settings.
pub fn carry(request: &Request<'_>) -> Carried {
    let tools = TOOLS.iter().filter(|tool| request.tools.contains(&tool.name));
    let found: Vec<_> = tools
        .map(|tool| Found {
            tool,
            sources: sources_of(tool, request),
            variables: variables_of(tool, request),
        })
        .collect();
    let mut registries = Registries::default();
    for found in &found {
        learn_registries(found, request, &mut registries);
    }
    let mut carried = Carried::default();
    for found in &found {
        filter_tool(found, request, &registries, &mut carried);
    }
    carried.variables.retain(|name, _| !(request.is_decided)(name));
    for found in &found {
        name_variables_that_the_project_wants(found.tool, request, &mut carried);
    }
    let of_tokens = carried.tokens.iter().flat_map(|token| token.origins.clone());
    for origin in registries.all().chain(of_tokens).filter(may_be_reached) {
        if !carried.registries.contains(&origin) {
            carried.registries.push(origin);
        }
    }
    carried
}

fn variables_of<'a>(tool: &Tool, request: &Request<'a>) -> Vec<Variable<'a>> {
    // A package manager hands its settings to the scripts that it runs, the project's own among them.
    let is_under_npm = request.env.contains_key("npm_execpath");
    let is_from_npm = |name: &str| is_under_npm && name.contains("npm_config_");
    let moves_file =
        |name: &str| tool.files.iter().any(|(path, _)| path.starts_with(&format!("${{{name}:-")));
    let variables = request.env.iter().filter_map(|(name, value)| {
        Some(Variable { name, key: tool.key_of_variable(name)?, value: value.to_str()? })
    });
    variables.filter(|variable| !is_from_npm(variable.name) && !moves_file(variable.name)).collect()
}

fn learn_registries(found: &Found<'_>, request: &Request<'_>, registries: &mut Registries) {
    for source in found.sources.iter().filter(|source| !source.is_planted) {
        if let Ok(text) = &source.text {
            // The second reading reports what is wrong with a file.
            let _ = rewrite(
                source.format,
                text,
                &mut Learner { request, tool: found.tool, source, registries },
            );
        }
    }
    for variable in &found.variables {
        registries.learn(found.tool, variable.key, variable.value);
    }
}

/// Notes the registries in a file, and changes nothing.
struct Learner<'a> {
    request: &'a Request<'a>,
    tool: &'a Tool,
    source: &'a Source,
    registries: &'a mut Registries,
}

impl Editor for Learner<'_> {
    fn edit(&mut self, key: &str, value: &str) -> Option<String> {
        self.registries.learn(
            self.tool,
            key,
            &expanded(value, Input::File(self.source), self.request),
        );
        Some(value.into())
    }
}

fn filter_tool(
    found: &Found<'_>,
    request: &Request<'_>,
    registries: &Registries,
    carried: &mut Carried,
) {
    let tool = found.tool;
    for source in &found.sources {
        let input = Input::File(source);
        if source.is_system {
            let mut trial = Carried::default();
            let has_hosts = registries.has_any()
                || !request.lent_tokens.is_empty()
                || !request.logged_in_hosts.is_empty();
            let request = &Request { is_in_box: &|_| true, ..*request };
            let mut filter = Filter::new(request, registries, tool, input, &mut trial);
            filter.reads_certificates = has_hosts;
            filter.copy_file(source);
            if !is_worth_a_copy(&trial, source, tool, request) {
                carried.certificates.extend(trial.certificates);
                continue;
            }
        }
        Filter::new(request, registries, tool, input, carried).copy_file(source);
        carried.variables.extend(source.moved_by.clone().map(|(name, value)| (name.into(), value)));
    }
    for Variable { name, key, value } in
        found.variables.iter().filter(|variable| !(request.is_decided)(variable.name))
    {
        let mut filter = Filter::new(request, registries, tool, Input::Variable(name), carried);
        if let Some(value) = filter.edit(key, value) {
            carried.variables.insert((*name).into(), value);
        }
    }
}

/// Most of the system's files are as their packages brought them. One gets a copy only if it names a
/// registry, or has something that must stay outside. `trial` is what filtering it alone gave.
fn is_worth_a_copy(trial: &Carried, source: &Source, tool: &Tool, request: &Request<'_>) -> bool {
    let mut registries = Registries::default();
    if let Ok(text) = &source.text {
        let _ = rewrite(
            source.format,
            text,
            &mut Learner { request, tool, source, registries: &mut registries },
        );
    }
    let may_be_secret =
        |left_out: &LeftOut| !matches!(left_out.reason, Reason::InBundle | Reason::NotInImage);
    source.text.is_ok()
        && (registries.has_any()
            || !trial.tokens.is_empty()
            || trial.left_out.iter().any(may_be_secret))
}

/// Names each secret variable of the user's that the project's own settings refer to, and the box lacks.
fn name_variables_that_the_project_wants(
    tool: &Tool,
    request: &Request<'_>,
    carried: &mut Carried,
) {
    let Some(project) = request.project.filter(|_| !tool.project_files.is_empty()) else { return };
    for file in tool.project_files {
        let bytes = Dir::open(project)
            .and_then(|project| project.read(file, MAX_FILE_LEN))
            .unwrap_or_default();
        for name in names_in(&String::from_utf8_lossy(&bytes)) {
            let is_missing = !carried.variables.contains_key(name) && !(request.is_decided)(name);
            let left_out = LeftOut {
                what: format!("${name} for the project's {file}"),
                reason: Reason::WantedByProject { name: name.into() },
            };
            if is_missing
                && sounds_secret(name)
                && request.variable(name).is_some()
                && !carried.left_out.contains(&left_out)
            {
                carried.left_out.push(left_out);
            }
        }
    }
}
