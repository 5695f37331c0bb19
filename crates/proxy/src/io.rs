//! One name for any kind of connection.

use tokio::io::{AsyncRead, AsyncWrite};

/// A byte stream in both directions, which can be boxed.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}
