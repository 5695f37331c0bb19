//! Decides, setting by setting, what the box gets.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use runpen_ca::certificates_in;
use runpen_proxy::Origin;
use runpen_secrets::{Secret, looks_generated, placeholder};

use crate::formats::{Editor, rewrite};
use crate::outcome::{Carried, CopiedFile, LeftOut, Reason, Token};
use crate::pattern::is_same_name;
use crate::references::{expand, is_reference, names_in};
use crate::registries::{Registries, names_registry};
use crate::request::Request;
use crate::secret_names::sounds_secret;
use crate::sources::{Source, matching_files, read_file, with_home};
use crate::suspicion::{can_hold_secret, is_secret_key, looks_secret};
use crate::tool::{DEFAULT_ID, Encoding, Format, Role, Tool};
use crate::urls::{Url, urls_in};

const MAX_INCLUDE_DEPTH: usize = 4;
const AUTHENTICATION_SCHEMES: [&str; 3] = ["Bearer ", "Basic ", "Token "];

/// Where the settings that are being filtered come from.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    File(&'a Source),
    Variable(&'a str),
}

pub struct Filter<'a> {
    pub request: &'a Request<'a>,
    pub registries: &'a Registries,
    pub tool: &'a Tool,
    pub input: Input<'a>,
    /// How many files of ssh's have included this one.
    pub include_depth: usize,
    /// A file of certificates takes longer to read than all else, so that waits until they are needed.
    pub reads_certificates: bool,
    pub carried: &'a mut Carried,
}

/// `value` as the tool will read it. Only these formats refer to variables.
pub fn expanded(value: &str, input: Input<'_>, request: &Request<'_>) -> String {
    match input {
        Input::File(Source {
            is_planted: false,
            format: Format::Npmrc | Format::Yaml | Format::Xml,
            ..
        }) => expand(value, request),
        _ => value.into(),
    }
}

/// `path` as a message shows it.
pub fn shown(path: &Path, home: &Path) -> String {
    path.strip_prefix(home)
        .map_or(path.display().to_string(), |rest| format!("~/{}", rest.display()))
}

impl Editor for Filter<'_> {
    fn edit(&mut self, key: &str, value: &str) -> Option<String> {
        let expanded = expanded(value, self.input, self.request);
        let referred: Vec<_> = names_in(value).filter(|_| expanded != value).collect();
        let outcome = if is_secret_key(key) {
            Err(self.may_be_secret())
        } else {
            self.judge(key, &expanded).and_then(|kept| self.settle_references(&referred, kept))
        };
        outcome.inspect_err(|reason| self.leave_out(key, reason.clone())).ok()
    }

    fn expand_key(&self, key: &str) -> String {
        if names_in(key).any(sounds_secret) {
            key.into()
        } else {
            expanded(key, self.input, self.request)
        }
    }
}

impl<'a> Filter<'a> {
    pub fn new(
        request: &'a Request<'a>,
        registries: &'a Registries,
        tool: &'a Tool,
        input: Input<'a>,
        carried: &'a mut Carried,
    ) -> Self {
        Self {
            request,
            registries,
            tool,
            input,
            include_depth: 0,
            reads_certificates: true,
            carried,
        }
    }

    /// Adds the copy of a file. One that cannot be read gets an empty copy, which hides it.
    pub fn copy_file(&mut self, source: &Source) {
        let text = source.text.clone().and_then(|text| rewrite(source.format, &text, self));
        let text = text.unwrap_or_else(|why| {
            let what = shown(&source.path, self.request.home);
            self.carried.left_out.push(LeftOut { what, reason: Reason::Problem(why) });
            if source.format == Format::Xml { "<settings/>\n".into() } else { String::new() }
        });
        if !text.is_empty() || source.moved_by.is_some() || (self.request.is_in_box)(&source.in_box)
        {
            self.carried.files.push(CopiedFile {
                source: source.path.clone(),
                in_box: source.in_box.clone(),
                text,
            });
        }
    }

    fn judge(&mut self, key: &str, value: &str) -> Result<String, Reason> {
        let Some((role, id)) = self.tool.role_of(key) else { return self.unknown(key, value) };
        match role {
            Role::Registry | Role::DefaultRegistry | Role::AnyUrl
                if names_registry(role, key, value) =>
            {
                self.registry(key, value)
            }
            Role::Token(encoding) => self.token(id.unwrap_or(DEFAULT_ID), encoding, value),
            Role::Authority => Err(self.authority(value)),
            Role::Options => self.options(value),
            Role::PlainName => self.plain(value),
            Role::Public | Role::PrivateHosts
                if urls_in(value).iter().any(Url::may_hold_secret) =>
            {
                Err(self.may_be_secret())
            }
            Role::Public | Role::PrivateHosts => Ok(value.into()),
            Role::HostProgram if self.request.is_container => Err(Reason::NotInImage),
            Role::Include => self.include(value),
            Role::Identity => self.identity(value),
            Role::Replaced => Err(Reason::Replaced),
            Role::Unusable(why) => Err(Reason::Unusable(why)),
            Role::Registry | Role::DefaultRegistry | Role::AnyUrl | Role::HostProgram => {
                self.unknown(key, value)
            }
        }
    }

    fn leave_out(&mut self, key: &str, reason: Reason) {
        let what = match self.input {
            Input::Variable(name) if self.tool.key_of_variable(name) == Some(key) => {
                format!("${name}")
            }
            Input::Variable(name) => format!("`{key}` in ${name}"),
            Input::File(source) => {
                let key = if is_secret_key(key) { "a setting".into() } else { format!("`{key}`") };
                format!("{key} in {}", shown(&source.path, self.request.home))
            }
        };
        let left_out = LeftOut { what, reason };
        if !self.carried.left_out.contains(&left_out) {
            self.carried.left_out.push(left_out);
        }
    }

    fn variable_name(&self) -> Option<String> {
        match self.input {
            Input::Variable(name) => Some(name.into()),
            Input::File(_) => None,
        }
    }

    fn may_be_secret(&self) -> Reason {
        Reason::MayBeSecret { name: self.variable_name() }
    }

    fn refuse_planted(&self) -> Result<(), Reason> {
        match self.input {
            Input::File(Source { is_planted: true, .. }) => Err(Reason::Planted),
            _ => Ok(()),
        }
    }

    /// Checks that no secret variable's value is left in `kept`. A variable that held a token gets its
    /// placeholder, since the project's own settings may refer to it too.
    fn settle_references(&mut self, names: &[&str], kept: String) -> Result<String, Reason> {
        for name in names {
            let Some(value) = self.request.variable(name).map(str::trim) else { continue };
            if let Some(token) =
                self.carried.tokens.iter().find(|token| token.value.expose() == value)
            {
                self.carried.variables.insert((*name).into(), token.placeholder.clone());
            } else if sounds_secret(name) && can_hold_secret(value) && kept.contains(value) {
                return Err(Reason::MayBeSecret { name: None });
            }
        }
        Ok(kept)
    }

    fn unknown(&self, key: &str, value: &str) -> Result<String, Reason> {
        // A URL in the key says nothing of the value.
        let name = key.rsplit('/').next().unwrap_or(key);
        if sounds_secret(name) && can_hold_secret(value) {
            return Err(self.may_be_secret());
        }
        self.plain(value)
    }

    fn plain(&self, value: &str) -> Result<String, Reason> {
        if looks_secret(value) {
            return Err(self.may_be_secret());
        }
        self.missing_path(value).map_or(Ok(value.into()), |path| Err(Reason::NotInBox(path)))
    }

    /// The path that `value` is, if the host has that and the box does not.
    fn missing_path(&self, value: &str) -> Option<PathBuf> {
        let path = with_home(value.strip_prefix("file://").unwrap_or(value), self.request.home);
        let is_special =
            path.starts_with("/dev") || path.starts_with("/tmp") || path.parent().is_none();
        (path.is_absolute() && !is_special && path.exists() && !(self.request.is_in_box)(&path))
            .then_some(path)
    }

    /// A registry's setting is never dropped, since the tool would then ask a public registry for
    /// private packages.
    fn registry(&mut self, key: &str, value: &str) -> Result<String, Reason> {
        let urls = urls_in(value);
        match value.split_whitespace().find_map(|word| self.missing_path(word)) {
            Some(path) => self.leave_out(key, Reason::NotInBox(path)),
            None if urls.is_empty() && !value.contains('@') => return self.unknown(key, value),
            None => {}
        }
        if let Err(reason) = self.refuse_planted()
            && !urls.is_empty()
        {
            self.leave_out(key, reason);
        }
        let mut kept = value.to_owned();
        let mut outside_urls = value.to_owned();
        for url in urls.iter().rev().filter(|url| url.scheme != "file://") {
            let safe = self.url_without_secrets(url);
            if safe.is_none() || url.has_token_in_path() {
                self.leave_out(key, Reason::SecretInUrl);
            }
            kept.replace_range(url.span.clone(), &safe.unwrap_or_else(Url::dead_end));
            outside_urls.replace_range(url.span.clone(), " ");
        }
        // A password with a space in it, or a URL with no scheme, leaves its `@` out here.
        let has_stray_at = outside_urls.contains('@') && !outside_urls.starts_with('@');
        if has_stray_at || looks_secret(&outside_urls) {
            self.leave_out(key, Reason::SecretInUrl);
            return Ok(Url::dead_end());
        }
        Ok(kept)
    }

    fn url_without_secrets(&mut self, url: &Url<'_>) -> Option<String> {
        if url.is_garbled() {
            return None;
        }
        let mut account = String::new();
        if let Some(user) = url.user {
            let mut swap = |text: &str, encoding| {
                if text.is_empty()
                    || is_reference(text)
                    || encoding == Encoding::Login && !is_token_login(text)
                {
                    return Some(text.to_owned());
                }
                self.refuse_planted().ok()?;
                let origin = url.origin()?;
                Some(self.tie(
                    &origin.authority(),
                    &percent_decode_str(text).decode_utf8_lossy(),
                    vec![origin],
                ))
            };
            account = swap(user, Encoding::Login)?;
            if let Some(password) = url.password {
                account = format!("{account}:{}", swap(password, Encoding::Plain)?);
            }
            account.push('@');
        }
        Some(format!("{}{account}{}{}", url.scheme, url.authority, url.rest_without_tokens()))
    }

    fn token(&mut self, id: &str, encoding: Encoding, value: &str) -> Result<String, Reason> {
        let is_switch = ["true", "false"].contains(&value);
        if value.is_empty()
            || is_switch
            || is_reference(value)
            || encoding == Encoding::Login && !is_token_login(value)
        {
            return Ok(value.into());
        }
        self.refuse_planted()?;
        if self.tool.name == "maven" && value.starts_with('{') && value.ends_with('}') {
            return Err(Reason::Problem(
                "Maven has encrypted it; refer to a variable with `${env.NAME}`".into(),
            ));
        }
        let mut origins = match self.input {
            Input::File(Source { format: Format::Netrc, .. })
                if self.request.logged_in_hosts.contains(&id) =>
            {
                return Err(Reason::Replaced);
            }
            Input::File(Source { format: Format::Netrc, .. }) => self.registries.origins_on(id),
            _ => self.registries.origins_for(self.tool, id),
        };
        let address = id.split_once("//").and_then(|(_, rest)| rest.split('/').next());
        let id = address.unwrap_or(id);
        let name = format!("{}:{id}", self.tool.name);
        if origins.is_empty()
            && !self.request.lent_tokens.iter().any(|lent| is_same_name(lent, &name))
        {
            return Err(Reason::NoRegistry { name: self.variable_name().unwrap_or(name) });
        }
        origins.dedup();
        let mut tie = |real: &str| self.tie(id, real, origins.clone());
        let mut in_account = |account: &str| {
            let (user, password) = account.split_once(':')?;
            let user = if is_token_login(user) { tie(user) } else { user.into() };
            Some(format!("{user}:{}", tie(password)))
        };
        let decoded = STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let swapped = match encoding {
            Encoding::Account if value.contains(':') => in_account(value),
            Encoding::Account => decoded
                .and_then(|account| in_account(&account))
                .map(|account| STANDARD.encode(account)),
            Encoding::Base64 => decoded.map(|password| STANDARD.encode(tie(&password))),
            Encoding::Plain | Encoding::Login => {
                let scheme = AUTHENTICATION_SCHEMES
                    .into_iter()
                    .find(|scheme| value.starts_with(scheme))
                    .unwrap_or("");
                Some(format!("{scheme}{}", tie(value[scheme.len()..].trim())))
            }
        };
        swapped.ok_or(Reason::Problem("it is not the base64 that the tool expects".into()))
    }

    /// Returns the placeholder for a token. It depends on the tool and the id alone, so a fork's
    /// recorded copies fit the token that the user has by then.
    fn tie(&mut self, id: &str, real: &str, origins: Vec<Origin>) -> String {
        let name = format!("{}:{id}", self.tool.name);
        let value = Secret::new(real);
        let tokens = &mut self.carried.tokens;
        if let Some(token) =
            tokens.iter_mut().find(|token| token.name == name && token.value == value)
        {
            token.origins.extend(
                origins
                    .into_iter()
                    .filter(|origin| !token.origins.contains(origin))
                    .collect::<Vec<_>>(),
            );
            return token.placeholder.clone();
        }
        let mut unique = placeholder(&name, &Secret::new(""));
        for number in 2.. {
            if tokens.iter().all(|token| token.placeholder != unique) {
                break;
            }
            unique = placeholder(&format!("{name}-{number}"), &Secret::new(""));
        }
        tokens.push(Token { name, placeholder: unique.clone(), value, origins });
        unique
    }

    /// Takes the certificates, and returns why the setting itself is left out.
    fn authority(&mut self, value: &str) -> Reason {
        let path = with_home(value, self.request.home);
        if self.refuse_planted().is_err() || self.request.is_planted(&path) {
            return Reason::Planted;
        }
        if !self.reads_certificates {
            return Reason::InBundle;
        }
        let bytes = if path.is_absolute() {
            read_file(&path).unwrap_or_default()
        } else {
            value.replace("\\n", "\n").into()
        };
        let certificates = certificates_in(&bytes);
        if certificates.is_empty() && !["", "null"].contains(&value) {
            return Reason::Problem(
                "no certificate can be read from it; `export SSL_CERT_FILE=` a PEM file of them"
                    .into(),
            );
        }
        self.carried.certificates.extend(certificates);
        self.carried.needs_certificates = true;
        Reason::InBundle
    }

    fn options(&mut self, value: &str) -> Result<String, Reason> {
        let mut kept = Vec::new();
        for word in value.split_whitespace() {
            match word.strip_prefix("-D").and_then(|setting| setting.split_once('=')) {
                // A quoted value may go on in the next word.
                Some((key, value)) if !value.contains(['"', '\'']) => {
                    kept.extend(self.edit(key, value).map(|value| format!("-D{key}={value}")));
                }
                _ => kept.push(self.plain(word)?),
            }
        }
        Ok(kept.join(" "))
    }

    /// Copies the files that ssh's `Include` names, and returns the names of the copies.
    fn include(&mut self, patterns: &str) -> Result<String, Reason> {
        self.refuse_planted()?;
        let folder = self.request.home.join(".ssh");
        let mut copies = Vec::new();
        for pattern in
            patterns.split_whitespace().filter(|_| self.include_depth < MAX_INCLUDE_DEPTH)
        {
            let pattern = folder.join(with_home(pattern.trim_matches('"'), self.request.home));
            for path in matching_files(&pattern).into_iter().filter(|path| path.is_file()) {
                let name = format!("included-{}-{}", self.include_depth, self.carried.files.len());
                let source = Source::read(Format::Ssh, &path, folder.join(&name), self.request);
                let input = Input::File(&source);
                let include_depth = self.include_depth + 1;
                Filter { input, include_depth, carried: self.carried, ..*self }.copy_file(&source);
                copies.push(name);
            }
        }
        if copies.is_empty() {
            Err(Reason::Unusable("it names no file"))
        } else {
            Ok(copies.join(" "))
        }
    }

    /// The public half of a key, by which ssh picks that key among those of the ssh-agent.
    fn identity(&mut self, value: &str) -> Result<String, Reason> {
        self.refuse_planted()?;
        let stays_outside =
            Reason::Unusable("your keys stay outside; `--ssh-agent` lends their use");
        let path = with_home(
            &format!("{}.pub", value.trim_matches('"').trim_end_matches(".pub")),
            self.request.home,
        );
        if !self.request.has_ssh_agent || !path.is_absolute() || self.request.is_planted(&path) {
            return Err(stays_outside);
        }
        let public = String::from_utf8(read_file(&path).unwrap_or_default()).unwrap_or_default();
        let [kind, key, ..] = public.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(stays_outside);
        };
        if !["ssh-", "ecdsa-", "sk-"].iter().any(|start| kind.starts_with(start)) {
            return Err(stays_outside);
        }
        let name = format!(".ssh/identity-{}.pub", self.carried.files.len());
        let in_box = self.request.home.join(&name);
        self.carried.files.push(CopiedFile {
            source: path,
            in_box,
            text: format!("{kind} {key}\n"),
        });
        Ok(format!("~/{name}"))
    }
}

/// Whether what stands in the place of a user's name is a token, as some registries want it.
fn is_token_login(login: &str) -> bool {
    const MIN_LEN_OF_ANY_TOKEN: usize = 24;
    let is_address = login.contains('@') || login.contains("%40");
    !is_address && (looks_generated(login) || login.len() >= MIN_LEN_OF_ANY_TOKEN)
}
