//! The adapter of each dialect, one to a folder.

mod chat;
pub mod gemini;
mod messages;
mod openai;
mod responses;

use runpen_dialect::Dialect;

use crate::adapter::Adapter;

pub fn adapter(dialect: Dialect) -> &'static dyn Adapter {
    match dialect {
        Dialect::Messages => &messages::Messages,
        Dialect::Chat => &chat::Chat,
        Dialect::Responses => &responses::Responses,
        Dialect::Gemini => &gemini::Gemini,
        // A fork refuses a dialect that is not translatable before it sends anything.
        Dialect::Converse => &messages::Messages,
    }
}
