//! Sending to a channel.
use crate::error::check;
use crate::values::{c_name, c_reason, name_or_null, send_batch, timeout_ns};
use crate::{sys, Config, Result, FOREVER};
use std::time::Duration;
use std::{fmt, mem, ptr, thread};

options! {
    /// The options of [`Writer::open_with`].
    WriterOptions: shmq_writer_options = shmq_writer_options_init {
        /// How long opening waits for a lock that a stopped process holds. Zero means a second.
        pub lock_wait: Duration,
        /// Count the writer's messages under this name, for [`Writer::sequence`].
        pub producer: Option<&'a str>,
    }
}

settings! {
    /// The options of [`Writer::send_with`].
    SendOptions: shmq_send_options = shmq_send_options_init {
        /// Messages of a higher priority are delivered first.
        priority: u8 = priority,
        /// A number that the reader finds in [`Message::tag`](crate::Message::tag).
        tag: u64 = tag,
        /// No reader gets the message sooner than this.
        delay: Duration = delay_ns,
        /// No reader gets the message later than this. Zero means no limit.
        ttl: Duration = ttl_ns,
    }
}

handle! {
    /// The sending end of a channel.
    ///
    /// A dropped writer counts towards [`Config::writers`], unless the thread is panicking. That
    /// includes an early return with `?`, so [`abandon`](Self::abandon) a writer that has failed.
    Writer: shmq_writer, close, shmq_writer_fd
}

unsafe fn close(writer: *mut sys::shmq_writer) {
    match thread::panicking() {
        true => sys::shmq_writer_abandon(writer),
        false => sys::shmq_writer_close(writer),
    }
}

impl Writer {
    /// Opens a channel that exists.
    pub fn open(name: &str) -> Result<Self> {
        Self::open_with(name, &WriterOptions::default())
    }

    /// Opens a channel, with options.
    pub fn open_with(name: &str, options: &WriterOptions) -> Result<Self> {
        let (name, producer) = (c_name(name)?, options.producer.map(c_name).transpose()?);
        options.with_common(|mut raw| {
            raw.lock_wait_ns = timeout_ns(options.lock_wait);
            raw.producer = name_or_null(&producer);
            // SAFETY: all that the options point to outlives the call.
            Self::attach(|out| unsafe { sys::shmq_writer_open(name.as_ptr(), &raw, out) })
        })
    }

    /// Sends a copy of the payload, waiting for as long as the channel is full.
    pub fn send(&self, payload: impl AsRef<[u8]>) -> Result<()> {
        self.send_timeout(payload, FOREVER)
    }

    /// Sends a copy of the payload, waiting up to `timeout` for room.
    pub fn send_timeout(&self, payload: impl AsRef<[u8]>, timeout: Duration) -> Result<()> {
        let (data, ns) = (payload.as_ref(), timeout_ns(timeout));
        // SAFETY: the handle is open, and the payload outlives the call.
        check(unsafe { sys::shmq_send(self.0, data.as_ptr().cast(), data.len(), ns) })
    }

    /// Sends with a priority, a tag, a delay or a time to live.
    pub fn send_with(
        &self,
        payload: impl AsRef<[u8]>,
        options: &SendOptions,
        timeout: Duration,
    ) -> Result<()> {
        let (data, raw, ns) = (payload.as_ref(), options.to_raw(), timeout_ns(timeout));
        // SAFETY: the handle is open, and the arguments outlive the call.
        check(unsafe { sys::shmq_send_with(self.0, data.as_ptr().cast(), data.len(), &raw, ns) })
    }

    /// Sends the payloads in order. After a failure, the slice is left with those not sent.
    pub fn send_batch(&self, payloads: &mut &[impl AsRef<[u8]>], timeout: Duration) -> Result<()> {
        // SAFETY: the handle is open, and the items outlive the call.
        send_batch(payloads, |items, count, sent| unsafe {
            sys::shmq_send_batch(self.0, items, count, sent, timeout_ns(timeout))
        })
    }

    /// Takes `size` bytes of the channel's memory, to build a message in place.
    pub fn reserve(&self, size: usize, timeout: Duration) -> Result<Reservation<'_>> {
        let mut raw = mem::MaybeUninit::uninit();
        // SAFETY: the handle is open, and success fills the buffer in.
        unsafe {
            check(sys::shmq_reserve(self.0, size, raw.as_mut_ptr(), timeout_ns(timeout)))?;
            Ok(Reservation { writer: self, raw: raw.assume_init() })
        }
    }

    /// Waits until none of this writer's messages is queued or held by a reader.
    pub fn flush(&self, timeout: Duration) -> Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { sys::shmq_flush(self.0, timeout_ns(timeout)) })
    }

    /// Admits no more messages. Readers get those that are there, and then the normal end.
    pub fn complete(&self) -> Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { sys::shmq_writer_complete(self.0, ptr::null()) })
    }

    /// The same, but readers get an error with this reason in place of the normal end.
    pub fn complete_with_error(&self, reason: impl fmt::Display) -> Result<()> {
        // SAFETY: the handle is open, and the string outlives the call.
        check(unsafe { sys::shmq_writer_complete(self.0, c_reason(reason).as_ptr()) })
    }

    /// How many messages have ever been admitted under [`WriterOptions::producer`].
    pub fn sequence(&self) -> u64 {
        // SAFETY: the handle is open.
        unsafe { sys::shmq_writer_sequence(self.0) }
    }

    /// Closes a writer that did not finish its work, so it is not counted in [`Config::writers`].
    pub fn abandon(self) {
        // SAFETY: the handle is open, and is not closed again.
        unsafe { sys::shmq_writer_abandon(mem::ManuallyDrop::new(self).0) }
    }
}

/// Room for one message, in the channel's memory. Dropping it gives the room back unsent.
///
/// Its bytes cannot be changed once readers may have them:
///
/// ```compile_fail,E0505
/// fn scribble(mut room: shmq::Reservation) -> shmq::Result<()> {
///     let data = room.data_mut();
///     room.commit(shmq::FOREVER)?;
///     data[0] = 1;
///     Ok(())
/// }
/// ```
#[derive(Debug)]
#[must_use = "nothing is sent until it is committed"]
pub struct Reservation<'w> {
    pub(crate) writer: &'w Writer,
    pub(crate) raw: sys::shmq_buffer,
}

impl Reservation<'_> {
    reservation!();

    /// Sends the message and returns its id. After a failure, the room is given back.
    pub fn commit(mut self, timeout: Duration) -> Result<u64> {
        // SAFETY: the handle is open.
        check(unsafe { sys::shmq_commit(self.writer.0, &mut self.raw, timeout_ns(timeout)) })?;
        Ok(mem::ManuallyDrop::new(self).raw.id)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is open.
        unsafe { sys::shmq_unreserve(self.writer.0, &self.raw) };
    }
}
