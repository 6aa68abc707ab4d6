//! The library's codes as Rust errors.
use crate::sys;
use std::ffi::CStr;
use std::{fmt, io};

/// The result of a call to the library.
pub type Result<T> = std::result::Result<T, Error>;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $code:ident,)*) => {
        /// What went wrong.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
            /// The library is newer than this crate, and gave a code that the crate does not know.
            Unknown,
        }

        fn kind_of(code: i32) -> ErrorKind {
            match code {
                $(sys::$code => ErrorKind::$kind,)*
                _ => ErrorKind::Unknown,
            }
        }
    };
}

kinds! {
    /// The wait ran out.
    TimedOut = SHMQ_ETIMEDOUT,
    /// The channel is completed, and takes no more messages.
    Closed = SHMQ_ECLOSED,
    /// The channel was completed with an error or aborted, or a server failed the call.
    Failed = SHMQ_EFAILED,
    /// The handle's cancel token fired.
    Canceled = SHMQ_ECANCELED,
    /// The message can never fit.
    TooBig = SHMQ_ETOOBIG,
    /// The lease was lost, so the message goes to another reader.
    Stale = SHMQ_ESTALE,
    /// A lock is held, too many handles are open, or the one writer or reader that the channel
    /// allows is already attached.
    Busy = SHMQ_EBUSY,
    /// The name is taken.
    Exists = SHMQ_EEXIST,
    /// There is no such channel.
    NotFound = SHMQ_ENOENT,
    /// File permissions forbid it.
    Access = SHMQ_EACCES,
    /// The file is damaged, or is not shmq's.
    Corrupt = SHMQ_ECORRUPT,
    /// The file's format does not suit this library, or this call.
    Version = SHMQ_EVERSION,
    /// An argument is wrong.
    Invalid = SHMQ_EINVAL,
    /// Shared memory has no room.
    NoSpace = SHMQ_ENOSPC,
    /// Dead letters take the room that this send needs.
    DeadFull = SHMQ_EDEADFULL,
    /// The channel belongs to another PID or time namespace.
    OtherNamespace = SHMQ_ENAMESPACE,
    /// The handle belongs to the parent of this process.
    Forked = SHMQ_EFORKED,
    /// A system call or an allocation failed.
    System = SHMQ_ESYSTEM,
}

/// A failed call. It displays as one sentence, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    sentence: String,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(code: i32, sentence: String) -> Self {
        Self { kind: kind_of(code), sentence }
    }

    #[cold]
    fn latest(code: i32) -> Self {
        // SAFETY: the string is this thread's own, and is copied before the next call changes it.
        Self::new(code, unsafe { CStr::from_ptr(sys::shmq_last_error()) }.to_string_lossy().into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.sentence.chars().try_for_each(|c| match c.is_control() {
            true => write!(out, "{}", c.escape_default()),
            false => write!(out, "{c}"),
        })
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::TimedOut => io::ErrorKind::TimedOut,
            ErrorKind::Closed => io::ErrorKind::BrokenPipe,
            ErrorKind::Exists => io::ErrorKind::AlreadyExists,
            ErrorKind::NotFound => io::ErrorKind::NotFound,
            ErrorKind::Access => io::ErrorKind::PermissionDenied,
            ErrorKind::Invalid => io::ErrorKind::InvalidInput,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

#[inline]
pub(crate) fn check(code: i32) -> Result<()> {
    match code {
        sys::SHMQ_OK => Ok(()),
        _ => Err(Error::latest(code)),
    }
}

/// Checks the code of a receive, and gives false at the normal end.
#[inline]
pub(crate) fn received(code: i32) -> Result<bool> {
    match code {
        sys::SHMQ_ECLOSED => Ok(false),
        _ => check(code).map(|()| true),
    }
}
