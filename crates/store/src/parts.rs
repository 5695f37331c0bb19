//! What each event refers to. All that keeps, checks or copies a run goes by this one list.

use crate::{Body, Event, Hash};

pub enum Part<'a> {
    Body(&'a mut Body),
    Content(&'a mut Hash),
    /// A checkpoint of the covered root with this number.
    Root(usize, &'a mut Hash),
    /// A tree of the agent's home.
    Home(&'a mut Hash),
}

impl Event {
    pub fn parts(&mut self) -> Vec<Part<'_>> {
        match self {
            Self::Start(launch) => {
                let states = launch.state_trees.iter_mut().map(|(_, tree)| tree);
                let history = launch.fork.iter_mut().map(|it| Part::Content(&mut it.history));
                launch.home_tree.iter_mut().chain(states).map(Part::Home).chain(history).collect()
            }
            Self::Checkpoint(it) => {
                it.trees.iter_mut().enumerate().map(|(root, tree)| Part::Root(root, tree)).collect()
            }
            Self::Request(it) => vec![Part::Body(&mut it.body)],
            Self::Response(it) => vec![Part::Body(&mut it.body), Part::Body(&mut it.chunks)],
            Self::Catalogue(it) => vec![Part::Content(&mut it.content)],
            Self::Shell { kit, .. } => vec![Part::Content(kit)],
            Self::Output { body, .. }
            | Self::Rpc { body, .. }
            | Self::Stdin { body }
            | Self::Keys { body }
            | Self::Check { output: body, .. } => vec![Part::Body(body)],
            Self::Visit(_)
            | Self::Command(_)
            | Self::CommandEnd { .. }
            | Self::Server { .. }
            | Self::Screen { .. }
            | Self::Resize { .. }
            | Self::Lost { .. }
            | Self::Limit { .. }
            | Self::Gap(_)
            | Self::End { .. } => Vec::new(),
        }
    }
}
