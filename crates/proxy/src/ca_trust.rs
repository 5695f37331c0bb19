//! Remembers which clients trust the run's CA, and which have refused it.
//!
//! A connection does not say whose it is, so a client is known by the ciphers that it offers.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::origin::Origin;

const MAX_REMEMBERED: usize = 4096;

/// One kind of TLS client, talking to one origin.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ClientFingerprint {
    origin: Origin,
    ciphers: Vec<u8>,
}

impl ClientFingerprint {
    /// `hello` is the start of the client's first TLS record.
    pub fn new(origin: &Origin, hello: &[u8]) -> Self {
        // Browsers add made-up ciphers (GREASE), which differ each time.
        let offered = ciphers_in(hello).unwrap_or_default().chunks(2);
        let real = offered.filter(|cipher| cipher[0] & 0x0f != 0x0a);
        Self { origin: origin.clone(), ciphers: real.flatten().copied().collect() }
    }
}

/// The list of cipher suites in a ClientHello, two bytes for each.
fn ciphers_in(hello: &[u8]) -> Option<&[u8]> {
    const SESSION_ID_AT: usize = 43;
    let session_id_len = usize::from(*hello.get(SESSION_ID_AT)?);
    let (len, rest) = hello.get(SESSION_ID_AT + 1 + session_id_len..)?.split_first_chunk()?;
    rest.get(..usize::from(u16::from_be_bytes(*len)))
}

/// What a client did when it was shown a certificate of the run's CA.
pub enum HandshakeOutcome {
    SentRequest,
    Refused,
    /// Node refuses a certificate by closing, but so does a client that was cancelled.
    LeftSilently,
}

#[derive(Clone, Copy, PartialEq)]
enum Stance {
    Trusts,
    /// The client has left silently once, but trusts the CA for another origin.
    Doubtful,
    Refuses,
}

#[derive(Default)]
pub struct CaTrust(Mutex<HashMap<ClientFingerprint, Stance>>);

impl CaTrust {
    pub fn record(&self, client: ClientFingerprint, outcome: HandshakeOutcome) {
        let mut known = self.0.lock();
        let trusts_elsewhere = || {
            known
                .iter()
                .any(|(other, stance)| *stance == Stance::Trusts && other.ciphers == client.ciphers)
        };
        let stance = match (outcome, known.get(&client)) {
            (HandshakeOutcome::SentRequest, _) => Stance::Trusts,
            (HandshakeOutcome::LeftSilently, Some(Stance::Trusts)) => Stance::Trusts,
            (HandshakeOutcome::LeftSilently, None) if trusts_elsewhere() => Stance::Doubtful,
            _ => Stance::Refuses,
        };
        if known.len() < MAX_REMEMBERED {
            known.insert(client, stance);
        }
    }

    pub fn is_refused_by(&self, client: &ClientFingerprint) -> bool {
        self.0.lock().get(client) == Some(&Stance::Refuses)
    }
}
