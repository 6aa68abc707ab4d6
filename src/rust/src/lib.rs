//! Bounded message channels between processes on one Linux machine, which lose nothing when a
//! process is killed.
//!
//! ```
//! use shmq::{Config, Reader, Writer};
//!
//! shmq::create("greetings", &Config::default())?;
//! let writer = Writer::open("greetings")?;
//! writer.send("hello")?;
//! writer.complete()?;
//!
//! let reader = Reader::open("greetings")?;
//! while let Some(message) = reader.recv()? {
//!     assert_eq!(message.data(), b"hello");
//!     message.ack()?;
//! }
//! shmq::unlink("greetings")?;
//! # Ok::<(), shmq::Error>(())
//! ```
//!
//! This module has channels, which give each message to one reader. A [`stream`] gives each message
//! to every subscription, and a [`call`] gets a reply. Each function does what the C function of
//! the same name does, and the C headers state the full contract.
//!
//! A handle may move to another thread, but two threads cannot share it:
//!
//! ```compile_fail,E0277
//! fn share(writer: &shmq::Writer) {
//!     std::thread::scope(|scope| drop(scope.spawn(|| writer.send("hello"))));
//! }
//! ```

#[macro_use]
mod macros;

pub mod call;
mod cancel;
mod channel;
mod error;
mod reader;
pub mod stream;
#[rustfmt::skip]
pub mod sys;
mod values;
mod writer;

pub use cancel::Cancel;
pub use channel::{abort, complete, create, unlink, Config};
pub use error::{Error, ErrorKind, Result};
pub use reader::{Message, Reader, ReaderOptions};
pub use values::{FullMode, Spin, CONTAINERS, FOREVER, NOWAIT, SINGLE_READER, SINGLE_WRITER};
pub use writer::{Reservation, SendOptions, Writer, WriterOptions};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
