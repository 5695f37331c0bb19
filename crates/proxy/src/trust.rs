//! Remembers which clients have refused the run's CA.
//!
//! A connection does not say whose it is, so a client is known by the ciphers that it offers.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::Origin;

const MAX_REMEMBERED: usize = 4096;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Client {
    origin: Origin,
    ciphers: Vec<u8>,
}

impl Client {
    /// `hello` is the start of its first TLS record.
    pub fn new(origin: &Origin, hello: &[u8]) -> Self {
        const SESSION_ID_AT: usize = 43;
        let ciphers = || {
            let rest = hello.get(SESSION_ID_AT + 1 + usize::from(*hello.get(SESSION_ID_AT)?)..)?;
            let (len, rest) = rest.split_first_chunk()?;
            rest.get(..usize::from(u16::from_be_bytes(*len)))
        };
        // Browsers add made-up ones, which differ each time.
        let real = ciphers().unwrap_or_default().chunks(2).filter(|pair| pair[0] & 0x0f != 0x0a);
        Self { origin: origin.clone(), ciphers: real.flatten().copied().collect() }
    }
}

pub enum Conduct {
    SentRequest,
    SaidNo,
    /// Node refuses a certificate by closing, but so does a client that was cancelled.
    LeftSilently,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Trusts,
    Doubtful,
    Refuses,
}

#[derive(Default)]
pub struct Trust(Mutex<HashMap<Client, Standing>>);

impl Trust {
    pub fn note(&self, client: Client, conduct: Conduct) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let trusts_elsewhere = || {
            known
                .iter()
                .any(|(other, it)| *it == Standing::Trusts && other.ciphers == client.ciphers)
        };
        let standing = match (conduct, known.get(&client)) {
            (Conduct::SentRequest, _) | (Conduct::LeftSilently, Some(Standing::Trusts)) => {
                Standing::Trusts
            }
            (Conduct::LeftSilently, None) if trusts_elsewhere() => Standing::Doubtful,
            _ => Standing::Refuses,
        };
        if known.len() < MAX_REMEMBERED {
            known.insert(client, standing);
        }
    }

    pub fn is_refused_by(&self, client: &Client) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(client)
            == Some(&Standing::Refuses)
    }
}
