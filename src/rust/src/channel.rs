//! Making and ending channels.
use crate::error::check;
use crate::values::{c_name, c_reason};
use crate::{sys, FullMode, Result};
use std::time::Duration;
use std::{fmt, ptr};

settings! {
    /// A channel's settings, which are fixed when it is created.
    ///
    /// ```
    /// let config = shmq::Config { capacity: 64, ..Default::default() };
    /// assert_eq!(config.mode, 0o600);
    /// ```
    Config: shmq_config = shmq_config_init {
        /// Any of [`SINGLE_WRITER`](crate::SINGLE_WRITER), [`SINGLE_READER`](crate::SINGLE_READER)
        /// and [`CONTAINERS`](crate::CONTAINERS).
        flags: u32 = flags,
        /// How many messages the queue holds. With 0, a send waits for a reader.
        capacity: u64 = capacity,
        /// The largest message, in bytes.
        max_size: u64 = max_size,
        /// The bytes for payloads. 0 means four times `max_size`, and at least 4 MiB.
        memory: u64 = memory,
        /// How long a reader may hold a message without renewing it. Zero means for ever.
        lease: Duration = lease_ns,
        /// What a send does when the channel is full.
        full_mode: FullMode = full_mode,
        /// A message that fails this often becomes a dead letter. 0 means no limit.
        max_deliveries: u32 = max_deliveries,
        /// The file's permissions.
        mode: u32 = mode,
        /// The id of the file's group.
        group: u32 = group,
        /// The channel completes once this many writers have finished. 0 means never.
        writers: u32 = writers,
        /// Room for reserved, leased and dead messages. 0 lets the library choose.
        spare_slots: u32 = spare_slots,
        /// How many handles may be open at once. 0 means 256.
        max_participants: u32 = max_participants,
        /// The file's format. 0 means the newest.
        format: u32 = format,
        /// How long a message waits after a failure.
        retry_delay: Duration = retry_delay_ns,
        /// That wait doubles with each failure, up to this. Zero keeps it the same.
        retry_delay_max: Duration = retry_delay_max_ns,
        /// Room for messages that were sent with a delay. 0 means as many as `spare_slots`.
        max_delayed: u32 = max_delayed,
    }
}

/// Creates a channel, which lasts until it is unlinked or the machine restarts.
pub fn create(name: &str, config: &Config) -> Result<()> {
    // SAFETY: the arguments outlive the call.
    check(unsafe { sys::shmq_create(c_name(name)?.as_ptr(), &config.to_raw()) })
}

/// Admits no more messages. Readers get those that are there, and then the normal end.
pub fn complete(name: &str) -> Result<()> {
    // SAFETY: the name outlives the call.
    check(unsafe { sys::shmq_complete(c_name(name)?.as_ptr(), ptr::null()) })
}

/// Makes every send and receive fail now, with this reason.
pub fn abort(name: &str, reason: impl fmt::Display) -> Result<()> {
    // SAFETY: the strings outlive the call.
    check(unsafe { sys::shmq_abort(c_name(name)?.as_ptr(), c_reason(reason).as_ptr()) })
}

/// Removes a channel's name, whatever it holds. Handles that are open go on working.
pub fn unlink(name: &str) -> Result<()> {
    // SAFETY: the name outlives the call.
    check(unsafe { sys::shmq_unlink(c_name(name)?.as_ptr()) })
}
