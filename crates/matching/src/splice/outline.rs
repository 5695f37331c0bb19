//! Tells a program's conversations apart by their content: its work from its request for a title,
//! or one task from the next.

use runpen_dialect::{Dialect, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::history::{blocks, is_prompt, trimmed_text};
use super::likeness::{Words, likeness};

/// The field of a fork's stored history that holds its [`Outlines`]. No provider is sent it.
const FIELD: &str = "runpen_outlines";
/// Texts that share less than this part of their words are of different conversations. It is low,
/// because a prompt may quote files that have changed since.
const MIN_SHARE: f64 = 0.5;

/// What a request has that stays much the same when its program is run again.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// The names of the tools on offer, a line each.
    tools: String,
    system: String,
    /// The user's words.
    prompts: String,
    /// What the agent added to the user's words.
    notes: String,
}

impl Outline {
    pub fn of(dialect: Dialect, body: &Value) -> Self {
        let conversation = dialect.read_request(body);
        let mut outline = Self { tools: conversation.tools.join("\n"), ..Self::default() };
        let request = body.get("request").unwrap_or(body);
        let as_item = |content: &Value| json!({"content": content});
        let system_items = [
            as_item(&request["system"]),
            as_item(&request["instructions"]),
            request["systemInstruction"].clone(),
        ];
        for block in system_items.iter().flat_map(blocks) {
            outline.system.extend([trimmed_text(&block), "\n"]);
        }
        for message in &conversation.messages {
            for text in message.texts.iter().map(|text| text.trim()) {
                let part = match message.role {
                    Role::Assistant => continue,
                    Role::System => &mut outline.system,
                    Role::User if is_prompt(text) => &mut outline.prompts,
                    Role::User => &mut outline.notes,
                };
                part.extend([text, "\n"]);
            }
        }
        outline
    }

    pub fn has_tools(&self) -> bool {
        !self.tools.is_empty()
    }

    /// All that the user's side has said.
    pub fn user_text(&self) -> String {
        format!("{}{}", self.prompts, self.notes)
    }

    /// Whether both have tools or neither has, under much the same instructions.
    pub fn has_role_of(&self, other: &Self) -> bool {
        self.has_tools() == other.has_tools() && likeness(&self.system, &other.system) >= MIN_SHARE
    }

    /// The higher, the more alike.
    pub fn score(&self, other: &Self) -> f64 {
        likeness(&self.tools, &other.tools)
            + likeness(&self.system, &other.system)
            + likeness(&self.notes, &other.notes)
            + 2.0 * likeness(&self.prompts, &other.prompts)
    }

    /// Whether the two can be of one conversation. An agent's tools and instructions depend on its
    /// model, so where there are tools, only the prompts are compared.
    fn resembles(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|side| Words::of(&side.prompts).without_numbers());
        let has_same_role = self.has_tools() && other.has_tools() || self.has_role_of(other);
        let share = own.share_in(&others).max(others.share_in(&own));
        // The task itself comes after any files that are quoted.
        let ends_alike = self.prompts.lines().last() == other.prompts.lines().last();
        has_same_role && (share >= MIN_SHARE || ends_alike && self.system == other.system)
    }
}

/// Which of the recorded run's conversations a request of a fork belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Belonging {
    /// The one that the fork goes on with.
    Forked,
    Other,
    /// None of them.
    Unknown,
}

/// The first requests of the recorded run's conversations.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outlines {
    /// The conversation that the fork goes on with. `None` if the agent's main thread has only one,
    /// or if runpen starts the agent with a prompt of its own. The first request there is then it.
    pub(super) forked: Option<Outline>,
    pub(super) others: Vec<Outline>,
}

impl Outlines {
    /// `None` for a fork that was stored before there were outlines.
    pub fn stored_in(history: &Value) -> Option<Self> {
        Self::deserialize(history.get(FIELD)?).ok()
    }

    pub fn store_in(&self, history: &mut Value) {
        if let Some(fields) = history.as_object_mut() {
            fields.insert(FIELD.into(), json!(self));
        }
    }

    /// The conversation that `request` starts.
    pub fn belonging(&self, request: &Outline) -> Belonging {
        let Some(forked) = &self.forked else { return Belonging::Forked };
        if request.resembles(forked) && !self.has_nearer_other(request) {
            Belonging::Forked
        } else if self.others.iter().any(|other| request.resembles(other)) {
            Belonging::Other
        } else {
            Belonging::Unknown
        }
    }

    /// Whether a request with the forked conversation's prompt is of that conversation. `opening`
    /// is the outline of its start.
    pub(super) fn goes_on(&self, mut opening: Outline, has_answers: bool) -> bool {
        let Some(forked) = &self.forked else { return true };
        // A request for a summary may offer no tools, but it has the answers to sum up.
        if has_answers && !opening.has_tools() {
            opening.tools.clone_from(&forked.tools);
        }
        opening.has_tools() == forked.has_tools() && !self.has_nearer_other(&opening)
    }

    fn has_nearer_other(&self, request: &Outline) -> bool {
        let Some(forked) = self.forked.as_ref().filter(|_| !self.others.is_empty()) else {
            return false;
        };
        let score = request.score(forked);
        self.others.iter().any(|other| request.resembles(other) && request.score(other) > score)
    }
}
