//! What each event refers to. All that keeps, checks or copies a run goes by this one list.

use std::sync::Arc;

use crate::bodies::Body;
use crate::event::Event;
use crate::hash::Hash;

/// A reference from an event to bytes that are stored elsewhere.
pub enum ContentRef<'a> {
    Body(&'a mut Body),
    Content(&'a mut Hash),
    /// A checkpoint of the covered root with this number.
    Root(usize, &'a mut Hash),
    /// A tree of the agent's home.
    Home(&'a mut Hash),
}

impl Event {
    /// The event's references, which are mutable so that a copy can point them elsewhere.
    pub fn content_refs(&mut self) -> Vec<ContentRef<'_>> {
        match self {
            Self::Start(launch) => {
                let states = launch.state_trees.iter_mut().map(|(_, tree)| tree);
                let history =
                    launch.fork.iter_mut().map(|fork| ContentRef::Content(&mut fork.history));
                launch
                    .home_tree
                    .iter_mut()
                    .chain(states)
                    .map(ContentRef::Home)
                    .chain(history)
                    .collect()
            }
            Self::Checkpoint(checkpoint) => {
                let trees = checkpoint.trees.iter_mut().enumerate();
                trees.map(|(root, tree)| ContentRef::Root(root, tree)).collect()
            }
            Self::Request(request) => vec![ContentRef::Body(&mut Arc::make_mut(request).body)],
            Self::Response(response) => {
                vec![ContentRef::Body(&mut response.body), ContentRef::Body(&mut response.chunks)]
            }
            Self::AuxResponse(response) => vec![ContentRef::Content(&mut response.content)],
            Self::Shell { snapshot, .. } => vec![ContentRef::Content(snapshot)],
            Self::Output { body, .. }
            | Self::Rpc { body, .. }
            | Self::Stdin { body }
            | Self::Keystrokes { body }
            | Self::Check { output: body, .. } => vec![ContentRef::Body(body)],
            Self::NetworkRequest(_)
            | Self::WriteJournal(_)
            | Self::Writes { .. }
            | Self::UncoveredWrite { .. }
            | Self::Command(_)
            | Self::CommandEnd { .. }
            | Self::LimitReached(_)
            | Self::LimitSet(_)
            | Self::Obstacle(_)
            | Self::ObstacleNote { .. }
            | Self::OwnName { .. }
            | Self::Server { .. }
            | Self::Screen { .. }
            | Self::Resize { .. }
            | Self::KeyMasked { .. }
            | Self::Lost { .. }
            | Self::Limit { .. }
            | Self::Gap(_)
            | Self::OtherBoxAtStart
            | Self::Terminated
            | Self::End { .. } => Vec::new(),
        }
    }
}
