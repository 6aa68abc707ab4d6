//! Receiving from a channel, and settling or forwarding what was received.
use crate::error::check;
use crate::values::{c_name, c_reason, duration_ns, items, receive, receive_batch, timeout_ns};
use crate::{sys, Config, Reservation, Result, Writer, FOREVER};
use std::time::Duration;
use std::{fmt, mem, thread};

options! {
    /// The options of [`Reader::open_with`], and of a [server](crate::call::Server).
    ReaderOptions: shmq_reader_options = shmq_reader_options_init {
        /// How long opening waits for a lock that a stopped process holds. Zero means a second.
        pub lock_wait: Duration,
    }
}

impl ReaderOptions<'_> {
    pub(crate) fn with_raw<T>(&self, open: impl FnOnce(&sys::shmq_reader_options) -> T) -> T {
        self.with_common(|mut raw| {
            raw.lock_wait_ns = timeout_ns(self.lock_wait);
            open(&raw)
        })
    }
}

handle! {
    /// The receiving end of a channel. Each message goes to one of the channel's readers.
    Reader: shmq_reader, sys::shmq_reader_close, shmq_reader_fd
}

impl Reader {
    /// Opens a channel that exists.
    pub fn open(name: &str) -> Result<Self> {
        Self::open_with(name, &ReaderOptions::default())
    }

    /// Opens a channel, with options.
    pub fn open_with(name: &str, options: &ReaderOptions) -> Result<Self> {
        let name = c_name(name)?;
        options.with_raw(|raw| {
            // SAFETY: all that the options point to outlives the call.
            Self::attach(|out| unsafe { sys::shmq_reader_open(name.as_ptr(), raw, out) })
        })
    }

    /// Waits for the next message. Gives `None` at the normal end.
    #[inline]
    pub fn recv(&self) -> Result<Option<Message<'_>>> {
        self.recv_timeout(FOREVER)
    }

    /// The same, but fails with [`TimedOut`](crate::ErrorKind::TimedOut) after `timeout`.
    #[inline]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<Option<Message<'_>>> {
        // SAFETY: the handle is open, and success fills the message in.
        let raw = unsafe { receive(|out| sys::shmq_recv(self.0, out, timeout_ns(timeout))) }?;
        Ok(raw.map(|raw| Message { reader: self, raw }))
    }

    /// Waits for one message, and takes up to `max` that are there. At the normal end, the
    /// vector is empty.
    pub fn recv_batch(&self, max: usize, timeout: Duration) -> Result<Vec<Message<'_>>> {
        let ns = timeout_ns(timeout);
        // SAFETY: the handle is open, and the call counts what it fills in.
        let batch = unsafe {
            receive_batch(max, |out, count| sys::shmq_recv_batch(self.0, out, max, count, ns))
        }?;
        Ok(batch.into_iter().map(|raw| Message { reader: self, raw }).collect())
    }
}

/// A message that a reader holds.
///
/// Each way of settling it consumes it. If it is dropped instead, it is never acked: it is released
/// or, if the thread is panicking, handed back as a failure.
///
/// The payload may be used up to the ack:
///
/// ```
/// fn work(message: shmq::Message) -> shmq::Result<()> {
///     let data = message.data();
///     println!("{data:?}");
///     message.ack()
/// }
/// ```
///
/// It cannot be used after the ack, or after a forward:
///
/// ```compile_fail,E0505
/// fn work(message: shmq::Message) -> shmq::Result<()> {
///     let data = message.data();
///     message.ack()?;
///     println!("{data:?}");
///     Ok(())
/// }
/// ```
///
/// ```compile_fail,E0505
/// fn work(message: shmq::Message, output: &shmq::Writer) -> shmq::Result<()> {
///     let data = message.data();
///     message.forward(output, "result")?;
///     println!("{data:?}");
///     Ok(())
/// }
/// ```
///
/// A message cannot be settled twice, outlive its reader, or leave its reader's thread:
///
/// ```compile_fail,E0382
/// fn work(message: shmq::Message) -> shmq::Result<()> {
///     message.release()?;
///     message.ack()
/// }
/// ```
///
/// ```compile_fail,E0505
/// fn work(reader: shmq::Reader) -> shmq::Result<()> {
///     let message = reader.recv()?.unwrap();
///     drop(reader);
///     message.ack()
/// }
/// ```
///
/// ```compile_fail,E0277
/// fn work(message: shmq::Message) {
///     std::thread::scope(|scope| drop(scope.spawn(|| message.ack())));
/// }
/// ```
#[derive(Debug)]
#[must_use = "a message that is not acked is delivered again"]
pub struct Message<'r> {
    reader: &'r Reader,
    raw: sys::shmq_msg,
}

impl Message<'_> {
    message!();

    /// Which attempt this is, as [`Config::max_deliveries`] counts them.
    pub fn attempt(&self) -> u32 {
        // SAFETY: the message came from a reader that is open.
        unsafe { sys::shmq_attempt(&self.raw) }
    }

    /// Says that the message is done with, so it is not delivered again.
    #[inline]
    pub fn ack(self) -> Result<()> {
        // SAFETY: the reader is open.
        self.settle(|reader, raw| unsafe { sys::shmq_ack(reader, raw) })
    }

    /// Says that the message failed. It is delivered again, until its attempts are used up.
    pub fn nack(self, reason: impl fmt::Display) -> Result<()> {
        self.nack_after(Duration::ZERO, reason)
    }

    /// As [`nack`](Self::nack), but the message is not delivered again until `delay` has passed.
    pub fn nack_after(self, delay: Duration, reason: impl fmt::Display) -> Result<()> {
        let (ns, reason) = (duration_ns(delay), c_reason(reason));
        // SAFETY: the reader is open, and the string outlives the call.
        self.settle(|reader, raw| unsafe { sys::shmq_nack(reader, raw, ns, reason.as_ptr()) })
    }

    /// Says that the message can never succeed, so it becomes a dead letter now.
    pub fn dead_letter(self, reason: impl fmt::Display) -> Result<()> {
        let reason = c_reason(reason);
        // SAFETY: the reader is open, and the string outlives the call.
        self.settle(|reader, raw| unsafe { sys::shmq_dead_letter(reader, raw, reason.as_ptr()) })
    }

    /// Hands the message back, without using up one of its attempts.
    pub fn release(self) -> Result<()> {
        // SAFETY: the reader is open.
        self.settle(|reader, raw| unsafe { sys::shmq_release(reader, raw) })
    }

    /// Starts the time of [`Config::lease`] again.
    pub fn renew(&self) -> Result<()> {
        // SAFETY: the reader is open.
        check(unsafe { sys::shmq_renew(self.reader.0, &self.raw) })
    }

    /// Sends a result and acks this message, as one step, waiting for as long as `output` is full.
    ///
    /// However often the message is delivered, `output` admits the result of only one attempt.
    /// After a failure the message is handed back, and nacked if the result was too big.
    pub fn forward(self, output: &Writer, result: impl AsRef<[u8]>) -> Result<()> {
        self.forward_timeout(output, result, FOREVER)
    }

    /// The same, waiting up to `timeout` for room.
    pub fn forward_timeout(
        self,
        output: &Writer,
        result: impl AsRef<[u8]>,
        timeout: Duration,
    ) -> Result<()> {
        let (data, ns) = (result.as_ref(), timeout_ns(timeout));
        // SAFETY: both handles are open, and the result outlives the call.
        self.settle(|reader, raw| unsafe {
            sys::shmq_forward(reader, raw, output.as_raw(), data.as_ptr().cast(), data.len(), ns)
        })
    }

    /// The same with any number of results, which are admitted together or not at all.
    pub fn forward_batch(
        self,
        output: &Writer,
        results: &[impl AsRef<[u8]>],
        timeout: Duration,
    ) -> Result<()> {
        let (mut items, ns) = (items(results), timeout_ns(timeout));
        // SAFETY: both handles are open, and the results outlive the call.
        self.settle(|reader, raw| unsafe {
            sys::shmq_forward_batch(
                reader,
                raw,
                output.as_raw(),
                items.as_mut_ptr(),
                items.len(),
                ns,
            )
        })
    }

    /// The same with a result that was built in place.
    pub fn forward_reserved(self, mut result: Reservation, timeout: Duration) -> Result<()> {
        let (output, ns) = (result.writer.as_raw(), timeout_ns(timeout));
        // SAFETY: both handles are open.
        self.settle(|reader, raw| unsafe {
            sys::shmq_forward_buffers(reader, raw, output, &mut result.raw, 1, ns)
        })?;
        mem::forget(result);
        Ok(())
    }

    /// Makes a C call that settles the message if it succeeds, or if it finds the lease lost.
    #[inline]
    fn settle(self, call: impl FnOnce(*mut sys::shmq_reader, &sys::shmq_msg) -> i32) -> Result<()> {
        let code = call(self.reader.0, &self.raw);
        let result = check(code);
        match (code, &result) {
            (sys::SHMQ_OK | sys::SHMQ_ESTALE, _) => mem::forget(self),
            // Released unblamed, it would come back and fail in the same way for ever.
            (sys::SHMQ_ETOOBIG, Err(error)) => drop(self.nack(error.to_string())),
            _ => drop(self),
        }
        result
    }
}

impl Drop for Message<'_> {
    fn drop(&mut self) {
        // SAFETY: the reader is open.
        unsafe { hand_back(self.reader.0, &self.raw) }
    }
}

/// If a stopped process has the lock this fails, and closing the reader hands the message back.
pub(crate) unsafe fn hand_back(reader: *mut sys::shmq_reader, message: &sys::shmq_msg) {
    match thread::panicking() {
        true => sys::shmq_suspect(reader, message, c_reason("its reader panicked").as_ptr()),
        false => sys::shmq_release(reader, message),
    };
}
