//! Calls: clients send requests through a channel to a pool of servers, and each gets its reply.
use crate::error::check;
use crate::reader::hand_back;
use crate::values::{bytes, c_name, c_reason, receive, timeout_ns};
use crate::{sys, Config, Error, ReaderOptions, Result, FOREVER};
use std::ffi::CStr;
use std::time::Duration;
use std::{fmt, mem};

options! {
    /// The options of [`Client::open_with`].
    ClientOptions: shmq_client_options = shmq_client_options_init {
        /// How long opening waits for a lock that a stopped process holds. Zero means a second.
        pub lock_wait: Duration,
        /// How many calls may be in flight at once. 0 means 64.
        pub max_calls: u32,
        /// The largest reply, in bytes. 0 means the channel's `max_size`, up to 16 MiB.
        pub max_reply_size: u64,
        /// The bytes for replies that wait to be collected. 0 lets the library choose.
        pub reply_memory: u64,
    }
}

handle! {
    /// The calling end. Dropping it abandons its calls.
    ///
    /// A reply cannot be used after the client's next call:
    ///
    /// ```compile_fail,E0499
    /// fn same(client: &mut shmq::call::Client) -> shmq::Result<bool> {
    ///     let first = client.call("a", shmq::FOREVER)?;
    ///     Ok(first == client.call("b", shmq::FOREVER)?)
    /// }
    /// ```
    Client: shmq_client, sys::shmq_client_close, shmq_client_fd
}

/// How a call that [`Client::start`] began has ended.
#[derive(Debug)]
pub struct Outcome<'c> {
    /// What [`Client::start`] returned.
    pub id: u64,
    /// What [`Client::start`] was given.
    pub tag: u64,
    /// The reply, or why there is none.
    pub reply: Result<&'c [u8]>,
}

impl Client {
    /// Opens a channel that exists.
    pub fn open(name: &str) -> Result<Self> {
        Self::open_with(name, &ClientOptions::default())
    }

    /// Opens a channel, with options.
    pub fn open_with(name: &str, options: &ClientOptions) -> Result<Self> {
        let name = c_name(name)?;
        options.with_common(|mut raw| {
            raw.lock_wait_ns = timeout_ns(options.lock_wait);
            raw.max_calls = options.max_calls;
            raw.max_reply_size = options.max_reply_size;
            raw.reply_memory = options.reply_memory;
            // SAFETY: all that the options point to outlives the call.
            Self::attach(|out| unsafe { sys::shmq_client_open(name.as_ptr(), &raw, out) })
        })
    }

    /// Sends a request, and waits up to `timeout` for its reply.
    pub fn call(&mut self, request: impl AsRef<[u8]>, timeout: Duration) -> Result<&[u8]> {
        let (data, ns) = (request.as_ref(), timeout_ns(timeout));
        // SAFETY: the handle is open, and the reply lasts until its next call.
        unsafe {
            let mut raw = mem::zeroed();
            check(sys::shmq_call(self.0, data.as_ptr().cast(), data.len(), &mut raw, ns))?;
            Ok(bytes(raw.data, raw.size))
        }
    }

    /// Begins a call that may take up to `timeout`, and returns its id without waiting.
    pub fn start(&mut self, request: impl AsRef<[u8]>, tag: u64, timeout: Duration) -> Result<u64> {
        let (data, ns, mut id) = (request.as_ref(), timeout_ns(timeout), 0);
        // SAFETY: the handle is open, and the request outlives the call.
        check(unsafe {
            sys::shmq_call_start(self.0, data.as_ptr().cast(), data.len(), tag, ns, &mut id)
        })?;
        Ok(id)
    }

    /// Waits for any call to end. Gives `None` if none ends in time, or if none is in flight.
    pub fn next(&mut self, wait: Duration) -> Result<Option<Outcome<'_>>> {
        // SAFETY: the handle is open, and the reply and the reason last until its next call.
        unsafe {
            let mut raw = mem::zeroed();
            match sys::shmq_call_next(self.0, &mut raw, timeout_ns(wait)) {
                sys::SHMQ_ETIMEDOUT => return Ok(None),
                code => check(code)?,
            }
            let reply = match raw.status {
                sys::SHMQ_OK => Ok(bytes(raw.data, raw.size)),
                code => Err(Error::new(code, CStr::from_ptr(raw.reason).to_string_lossy().into())),
            };
            Ok(Some(Outcome { id: raw.id, tag: raw.tag, reply }))
        }
    }

    /// Gives a call up, so that it has no outcome.
    pub fn abandon(&mut self, id: u64) -> Result<()> {
        // SAFETY: the handle is open, and no reply is borrowed from it.
        check(unsafe { sys::shmq_call_abandon(self.0, id) })
    }
}

handle! {
    /// The serving end. Each request goes to one of the channel's servers.
    Server: shmq_server, sys::shmq_server_close, shmq_server_fd
}

impl Server {
    /// Opens a channel that exists.
    pub fn open(name: &str) -> Result<Self> {
        Self::open_with(name, &ReaderOptions::default())
    }

    /// Opens a channel, with options.
    pub fn open_with(name: &str, options: &ReaderOptions) -> Result<Self> {
        let name = c_name(name)?;
        options.with_raw(|raw| {
            // SAFETY: all that the options point to outlives the call.
            Self::attach(|out| unsafe { sys::shmq_server_open(name.as_ptr(), raw, out) })
        })
    }

    /// Waits for the next request that is still wanted. Gives `None` at the normal end.
    pub fn recv(&self) -> Result<Option<Request<'_>>> {
        self.recv_timeout(FOREVER)
    }

    /// The same, but fails with [`TimedOut`](crate::ErrorKind::TimedOut) after `timeout`.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<Option<Request<'_>>> {
        let ns = timeout_ns(timeout);
        // SAFETY: the handle is open, and success fills the request in.
        let raw = unsafe { receive(|out| sys::shmq_server_recv(self.0, out, ns)) }?;
        Ok(raw.map(|raw| Request { server: self, raw }))
    }
}

/// A request that a server holds. Dropping it hands it back, as for a [`Message`](crate::Message).
///
/// Its payload cannot be used after the reply:
///
/// ```compile_fail,E0505
/// fn work(request: shmq::call::Request) -> shmq::Result<()> {
///     let data = request.data();
///     request.reply("done")?;
///     println!("{data:?}");
///     Ok(())
/// }
/// ```
#[derive(Debug)]
#[must_use = "a request that is not answered is served again"]
pub struct Request<'s> {
    server: &'s Server,
    raw: sys::shmq_request,
}

impl Request<'_> {
    payload!();

    /// Whether the caller still waits for the reply.
    pub fn wanted(&self) -> bool {
        // SAFETY: the server is open.
        unsafe { sys::shmq_request_wanted(self.server.0, &self.raw) }
    }

    /// Starts the time of [`Config::lease`] again.
    pub fn renew(&self) -> Result<()> {
        // SAFETY: the server is open.
        check(unsafe { sys::shmq_renew(sys::shmq_server_reader(self.server.0), &self.raw.lease) })
    }

    /// Answers the request. It waits only for room among the caller's uncollected replies.
    pub fn reply(self, payload: impl AsRef<[u8]>) -> Result<()> {
        self.reply_timeout(payload, FOREVER)
    }

    /// The same, waiting up to `timeout` for that room.
    pub fn reply_timeout(self, payload: impl AsRef<[u8]>, timeout: Duration) -> Result<()> {
        let (data, ns) = (payload.as_ref(), timeout_ns(timeout));
        // SAFETY: the server is open, and the payload outlives the call.
        let code = unsafe {
            sys::shmq_reply(self.server.0, &self.raw, data.as_ptr().cast(), data.len(), ns)
        };
        self.settle(code)
    }

    /// Fails the call with this reason, with no further attempt.
    pub fn reply_error(self, reason: impl fmt::Display) -> Result<()> {
        let reason = c_reason(reason);
        // SAFETY: the server is open, and the string outlives the call.
        let code = unsafe { sys::shmq_reply_error(self.server.0, &self.raw, reason.as_ptr()) };
        self.settle(code)
    }

    fn settle(self, code: i32) -> Result<()> {
        let result = check(code);
        if matches!(code, sys::SHMQ_OK | sys::SHMQ_ESTALE | sys::SHMQ_ETOOBIG) {
            mem::forget(self);
        }
        result
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        // SAFETY: the server is open.
        unsafe { hand_back(sys::shmq_server_reader(self.server.0), &self.raw.lease) }
    }
}
