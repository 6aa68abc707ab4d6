//! Streams, which keep one copy of each message for every subscription to read in the same order.
use crate::error::check;
use crate::values::{
    c_name, c_reason, name_or_null, or_null, receive, receive_batch, send_batch, timeout_ns,
};
use crate::{sys, Result, FOREVER};
use std::time::Duration;
use std::{fmt, mem, ptr};

pub use crate::values::Slow;

/// A position: the next message to be sent. Any other position is a message's id.
pub const NEXT: u64 = sys::SHMQ_STREAM_NEXT;
/// A position: the oldest message that is kept.
pub const OLDEST: u64 = sys::SHMQ_STREAM_OLDEST;

settings! {
    /// A stream's settings, which are fixed when it is created.
    Config: shmq_stream_config = shmq_stream_config_init {
        /// Any of [`SINGLE_WRITER`](crate::SINGLE_WRITER) and [`CONTAINERS`](crate::CONTAINERS).
        flags: u32 = flags,
        /// The bytes for payloads. 0 means four times `max_size`, and at least 4 MiB.
        memory: u64 = memory,
        /// The largest message, in bytes. 0 means a quarter of `memory`, or else 1 MiB.
        max_size: u64 = max_size,
        /// The most messages that are kept. 0 lets the library choose.
        capacity: u64 = capacity,
        /// The file's permissions.
        mode: u32 = mode,
        /// The id of the file's group.
        group: u32 = group,
        /// How many subscriptions the stream may have. 0 means 256.
        max_subscriptions: u32 = max_subscriptions,
        /// How many handles may be open at once. 0 means 256.
        max_participants: u32 = max_participants,
    }
}

settings! {
    /// A subscription's settings.
    SubscribeOptions: shmq_stream_subscribe_options = shmq_stream_subscribe_options_init {
        /// What happens when the subscription falls behind.
        slow: Slow = slow,
        /// Where the subscription starts: [`NEXT`], [`OLDEST`] or a message's id.
        from: u64 = from,
    }
}

options! {
    /// The options of [`Writer::open_with`].
    WriterOptions: shmq_stream_writer_options = shmq_stream_writer_options_init {}
}

options! {
    /// The options of [`Reader::open_with`].
    ReaderOptions: shmq_stream_reader_options = shmq_stream_reader_options_init {
        /// Make the subscription with these settings if it is missing or temporary.
        pub subscribe: Option<SubscribeOptions>,
        /// How long to wait for the subscription's present reader to close or die.
        pub standby: Duration,
    }
}

/// Creates a stream, which lasts until it is unlinked or the machine restarts.
pub fn create(name: &str, config: &Config) -> Result<()> {
    // SAFETY: the arguments outlive the call.
    check(unsafe { sys::shmq_stream_create(c_name(name)?.as_ptr(), &config.to_raw()) })
}

/// Removes a stream's name, whatever it holds. Handles that are open go on working.
pub fn unlink(name: &str) -> Result<()> {
    // SAFETY: the name outlives the call.
    check(unsafe { sys::shmq_stream_unlink(c_name(name)?.as_ptr()) })
}

/// Makes a durable subscription, which keeps its position while it has no reader.
pub fn subscribe(name: &str, subscription: &str, options: &SubscribeOptions) -> Result<()> {
    let (name, subscription, raw) = (c_name(name)?, c_name(subscription)?, options.to_raw());
    // SAFETY: the arguments outlive the call.
    check(unsafe { sys::shmq_stream_subscribe(name.as_ptr(), subscription.as_ptr(), &raw) })
}

/// Ends a durable subscription.
pub fn unsubscribe(name: &str, subscription: &str) -> Result<()> {
    let (name, subscription) = (c_name(name)?, c_name(subscription)?);
    // SAFETY: the names outlive the call.
    check(unsafe { sys::shmq_stream_unsubscribe(name.as_ptr(), subscription.as_ptr()) })
}

handle! {
    /// The sending end of a stream.
    Writer: shmq_stream_writer, sys::shmq_stream_writer_close, shmq_stream_writer_fd
}

impl Writer {
    /// Opens a stream that exists.
    pub fn open(name: &str) -> Result<Self> {
        Self::open_with(name, &WriterOptions::default())
    }

    /// Opens a stream, with options.
    pub fn open_with(name: &str, options: &WriterOptions) -> Result<Self> {
        let name = c_name(name)?;
        options.with_common(|raw| {
            // SAFETY: all that the options point to outlives the call.
            Self::attach(|out| unsafe { sys::shmq_stream_writer_open(name.as_ptr(), &raw, out) })
        })
    }

    /// Sends a copy of the payload, waiting for as long as a subscription holds the writer back.
    pub fn send(&self, payload: impl AsRef<[u8]>) -> Result<()> {
        self.send_timeout(payload, FOREVER)
    }

    /// Sends a copy of the payload, waiting up to `timeout` for room.
    pub fn send_timeout(&self, payload: impl AsRef<[u8]>, timeout: Duration) -> Result<()> {
        self.send_tagged(payload, 0, timeout)
    }

    /// The same, with a number that readers find in [`Message::tag`].
    pub fn send_tagged(
        &self,
        payload: impl AsRef<[u8]>,
        tag: u64,
        timeout: Duration,
    ) -> Result<()> {
        let (data, ns) = (payload.as_ref(), timeout_ns(timeout));
        // SAFETY: the handle is open, and the payload outlives the call.
        check(unsafe {
            sys::shmq_stream_send_tagged(self.0, data.as_ptr().cast(), data.len(), tag, ns)
        })
    }

    /// Sends the payloads in order. After a failure, the slice is left with those not sent.
    pub fn send_batch(&self, payloads: &mut &[impl AsRef<[u8]>], timeout: Duration) -> Result<()> {
        // SAFETY: the handle is open, and the items outlive the call.
        send_batch(payloads, |items, count, sent| unsafe {
            sys::shmq_stream_send_batch(self.0, items, count, sent, timeout_ns(timeout))
        })
    }

    /// Takes the next `size` bytes of the stream, to build a message in place.
    pub fn reserve(&mut self, size: usize, timeout: Duration) -> Result<Reservation<'_>> {
        let mut raw = mem::MaybeUninit::uninit();
        // SAFETY: the handle is open, and success fills the buffer in.
        unsafe {
            check(sys::shmq_stream_reserve(self.0, size, raw.as_mut_ptr(), timeout_ns(timeout)))?;
            Ok(Reservation { writer: self, raw: raw.assume_init() })
        }
    }

    /// Waits until every blocking subscription has acked all that was sent.
    pub fn flush(&self, timeout: Duration) -> Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { sys::shmq_stream_flush(self.0, timeout_ns(timeout)) })
    }

    /// Admits no more messages. Readers get those that are there, and then the normal end.
    pub fn complete(&self) -> Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { sys::shmq_stream_writer_complete(self.0, ptr::null()) })
    }

    /// The same, but readers get an error with this reason in place of the normal end.
    pub fn complete_with_error(&self, reason: impl fmt::Display) -> Result<()> {
        // SAFETY: the handle is open, and the string outlives the call.
        check(unsafe { sys::shmq_stream_writer_complete(self.0, c_reason(reason).as_ptr()) })
    }
}

/// Room for the stream's next message. Other writers wait until it is committed or dropped.
#[derive(Debug)]
#[must_use = "nothing is sent until it is committed"]
pub struct Reservation<'w> {
    writer: &'w Writer,
    raw: sys::shmq_buffer,
}

impl Reservation<'_> {
    reservation!();

    /// Sends the message and returns its id. It never waits.
    pub fn commit(self) -> Result<u64> {
        let mut room = mem::ManuallyDrop::new(self);
        // SAFETY: the handle is open.
        check(unsafe { sys::shmq_stream_commit(room.writer.0, &mut room.raw) })?;
        Ok(room.raw.id)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is open.
        unsafe { sys::shmq_stream_unreserve(self.writer.0, &self.raw) };
    }
}

handle! {
    /// The reader of one subscription.
    Reader: shmq_stream_reader, sys::shmq_stream_reader_close, shmq_stream_reader_fd
}

impl Reader {
    /// Opens a durable subscription that exists or, with `None`, makes a temporary one.
    pub fn open(name: &str, subscription: Option<&str>) -> Result<Self> {
        Self::open_with(name, subscription, &ReaderOptions::default())
    }

    /// Opens a subscription, with options.
    pub fn open_with(
        name: &str,
        subscription: Option<&str>,
        options: &ReaderOptions,
    ) -> Result<Self> {
        let (name, subscription) = (c_name(name)?, subscription.map(c_name).transpose()?);
        let subscribe = options.subscribe.as_ref().map(SubscribeOptions::to_raw);
        options.with_common(|mut raw| {
            raw.subscribe = or_null(&subscribe);
            raw.standby_ns = timeout_ns(options.standby);
            // SAFETY: all that the options point to outlives the call.
            Self::attach(|out| unsafe {
                sys::shmq_stream_reader_open(name.as_ptr(), name_or_null(&subscription), &raw, out)
            })
        })
    }

    /// Waits for the next message. Gives `None` at the normal end.
    #[inline]
    pub fn recv(&mut self) -> Result<Option<Message<'_>>> {
        self.recv_timeout(FOREVER)
    }

    /// The same, but fails with [`TimedOut`](crate::ErrorKind::TimedOut) after `timeout`.
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Message<'_>>> {
        let ns = timeout_ns(timeout);
        // SAFETY: the handle is open, and success fills the message in.
        let raw = unsafe { receive(|out| sys::shmq_stream_recv(self.0, out, ns)) }?;
        Ok(raw.map(|raw| Message { reader: self, raw }))
    }

    /// Waits for one message, and takes up to `max` that are there. Gives `None` at the normal end.
    pub fn recv_batch(&mut self, max: usize, timeout: Duration) -> Result<Option<Batch<'_>>> {
        let (reader, ns) = (&*self, timeout_ns(timeout));
        // SAFETY: the handle is open, and the call counts what it fills in.
        let batch = unsafe {
            receive_batch(max, |out, n| sys::shmq_stream_recv_batch(reader.0, out, max, n, ns))
        }?;
        let messages: Vec<_> = batch.into_iter().map(|raw| Message { reader, raw }).collect();
        Ok((!messages.is_empty()).then_some(Batch(messages)))
    }

    /// How many messages were missed just before those that the latest receive gave.
    pub fn missed(&self) -> u64 {
        // SAFETY: the handle is open.
        unsafe { sys::shmq_stream_missed(self.0) }
    }

    /// Moves the subscription to [`NEXT`], [`OLDEST`] or a message's id.
    pub fn seek(&mut self, position: u64) -> Result<()> {
        // SAFETY: the handle is open, and no payload is borrowed from it.
        check(unsafe { sys::shmq_stream_reader_seek(self.0, position) })
    }
}

/// A message of a stream. Dropping it acks nothing, but the ack of a later message covers it.
///
/// Its payload cannot be used after the ack, or after the reader's next receive:
///
/// ```compile_fail,E0505
/// fn work(message: shmq::stream::Message) -> shmq::Result<()> {
///     let data = message.data();
///     message.ack()?;
///     println!("{data:?}");
///     Ok(())
/// }
/// ```
///
/// ```compile_fail,E0499
/// fn work(reader: &mut shmq::stream::Reader) -> shmq::Result<()> {
///     let first = reader.recv()?.unwrap();
///     reader.recv()?.unwrap().ack()?;
///     println!("{:?}", first.data());
///     Ok(())
/// }
/// ```
#[derive(Debug)]
pub struct Message<'r> {
    reader: &'r Reader,
    raw: sys::shmq_msg,
}

impl Message<'_> {
    message!();

    /// How many messages the reader missed just before the receive that gave this one.
    pub fn missed(&self) -> u64 {
        self.reader.missed()
    }

    /// Says that this message and all before it are done with.
    #[inline]
    pub fn ack(self) -> Result<()> {
        // SAFETY: the reader is open, and no other payload is borrowed from it.
        check(unsafe { sys::shmq_stream_ack(self.reader.0, &self.raw) })
    }
}

/// One or more consecutive messages, which can be read as a slice and are acked together.
///
/// One of them cannot be acked alone, since that would let go of the earlier ones' payloads:
///
/// ```compile_fail,E0508
/// fn work(batch: shmq::stream::Batch) -> shmq::Result<()> {
///     batch[1].ack()
/// }
/// ```
#[derive(Debug)]
pub struct Batch<'r>(Vec<Message<'r>>);

impl Batch<'_> {
    /// Says that these messages and all before them are done with.
    pub fn ack(mut self) -> Result<()> {
        self.0.pop().map_or(Ok(()), Message::ack)
    }
}

impl<'r> std::ops::Deref for Batch<'r> {
    type Target = [Message<'r>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
