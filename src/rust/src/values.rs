//! Times, strings, bytes and enums, as the C library takes them.
use crate::error::{check, received};
use crate::{sys, Error, Result};
use std::ffi::{c_char, c_void, CString};
use std::mem::MaybeUninit;
use std::time::Duration;
use std::{fmt, ptr, slice};

/// A timeout that never runs out.
pub const FOREVER: Duration = Duration::MAX;
/// A timeout with which a call does not wait.
pub const NOWAIT: Duration = Duration::ZERO;

/// A flag: a second live writer is refused.
pub const SINGLE_WRITER: u32 = sys::SHMQ_SINGLE_WRITER;
/// A flag: a second live reader is refused.
pub const SINGLE_READER: u32 = sys::SHMQ_SINGLE_READER;
/// A flag: processes in different PID namespaces may share the channel or stream.
pub const CONTAINERS: u32 = sys::SHMQ_CONTAINERS;

/// What a send does when the channel is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum FullMode {
    /// The send waits for room.
    Wait = sys::SHMQ_FULL_WAIT,
    /// The send drops the message that is being sent.
    DropWrite = sys::SHMQ_FULL_DROP_WRITE,
    /// The send drops the newest message in the queue.
    DropNewest = sys::SHMQ_FULL_DROP_NEWEST,
    /// The send drops the oldest message in the queue.
    DropOldest = sys::SHMQ_FULL_DROP_OLDEST,
}

/// What happens when a subscription falls behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Slow {
    /// Writers wait for the reader's acks, so the reader misses nothing.
    Block = sys::SHMQ_STREAM_BLOCK,
    /// The reader misses the oldest messages, and never delays a writer.
    Skip = sys::SHMQ_STREAM_SKIP,
    /// Each receive gives the newest message, and the reader never delays a writer.
    Latest = sys::SHMQ_STREAM_LATEST,
}

/// How a handle spends its waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Spin {
    /// The handle spins only while that makes messages come sooner, and otherwise sleeps.
    #[default]
    Adapt = sys::SHMQ_SPIN_ADAPT,
    /// The handle always sleeps, which takes the least CPU time.
    Never = sys::SHMQ_SPIN_NEVER,
    /// The handle never sleeps, which gives the least delay and takes a whole core.
    Always = sys::SHMQ_SPIN_ALWAYS,
}

/// A setting that is `Raw` in its C struct. `from_raw` only ever sees the library's defaults.
pub(crate) trait Setting<Raw> {
    fn to_raw(self) -> Raw;
    fn from_raw(raw: Raw) -> Self;
}

macro_rules! setting {
    ($type:ty as $raw:ty, $to_raw:expr, $from_raw:expr) => {
        impl Setting<$raw> for $type {
            fn to_raw(self) -> $raw {
                $to_raw(self)
            }
            fn from_raw(raw: $raw) -> Self {
                $from_raw(raw)
            }
        }
    };
}

setting!(u8 as u32, u32::from, |raw| raw as u8);
setting!(u32 as u32, u32::from, u32::from);
setting!(u64 as u64, u64::from, u64::from);
setting!(Duration as i64, duration_ns, |raw| Duration::from_nanos(raw as u64));
setting!(Slow as u32, |slow| slow as u32, |raw| {
    [Slow::Block, Slow::Skip, Slow::Latest][raw as usize]
});
setting!(FullMode as u32, |mode| mode as u32, |raw| {
    use FullMode::*;
    [Wait, DropWrite, DropNewest, DropOldest][raw as usize]
});

pub(crate) fn duration_ns(time: Duration) -> i64 {
    time.as_nanos().try_into().unwrap_or(i64::MAX)
}

#[inline]
pub(crate) fn timeout_ns(timeout: Duration) -> i64 {
    timeout.as_nanos().try_into().unwrap_or(sys::SHMQ_FOREVER)
}

pub(crate) fn c_name(name: &str) -> Result<CString> {
    CString::new(name)
        .map_err(|_| Error::new(sys::SHMQ_EINVAL, format!("the name {name:?} has a zero byte")))
}

/// A reason often quotes a payload, and a zero byte there must not make a nack fail.
pub(crate) fn c_reason(reason: impl fmt::Display) -> CString {
    CString::new(reason.to_string().replace('\0', "\\0")).unwrap_or_default()
}

pub(crate) fn or_null<T>(value: &Option<T>) -> *const T {
    value.as_ref().map_or(ptr::null(), |value| value)
}

pub(crate) fn name_or_null(name: &Option<CString>) -> *const c_char {
    name.as_ref().map_or(ptr::null(), |name| name.as_ptr())
}

/// # Safety
/// Unless `size` is 0, that many bytes at `data` must stay unchanged for `'a`.
#[inline]
pub(crate) unsafe fn bytes<'a>(data: *const c_void, size: usize) -> &'a [u8] {
    match size {
        0 => &[],
        _ => slice::from_raw_parts(data.cast(), size),
    }
}

/// The items point into `payloads`.
pub(crate) fn items(payloads: &[impl AsRef<[u8]>]) -> Vec<sys::shmq_item> {
    let item = |p: &[u8]| sys::shmq_item { data: p.as_ptr().cast(), size: p.len(), tag: 0, id: 0 };
    payloads.iter().map(|payload| item(payload.as_ref())).collect()
}

/// Sends with a C function for batches, and takes what it sent off the front of `payloads`.
pub(crate) fn send_batch(
    payloads: &mut &[impl AsRef<[u8]>],
    send: impl FnOnce(*mut sys::shmq_item, usize, &mut usize) -> i32,
) -> Result<()> {
    let (mut items, mut sent) = (items(payloads), 0);
    let result = check(send(items.as_mut_ptr(), items.len(), &mut sent));
    *payloads = &payloads[sent..];
    result
}

/// What a C function for receiving gives, or `None` at the normal end.
///
/// # Safety
/// `call` must fill the value in if it succeeds.
#[inline]
pub(crate) unsafe fn receive<T>(call: impl FnOnce(*mut T) -> i32) -> Result<Option<T>> {
    let mut raw = MaybeUninit::uninit();
    Ok(received(call(raw.as_mut_ptr()))?.then(|| raw.assume_init()))
}

/// What a C function for receiving batches gives, which is nothing at the normal end.
///
/// # Safety
/// `call` must fill in as many messages as it counts, and at most `max`.
pub(crate) unsafe fn receive_batch(
    max: usize,
    call: impl FnOnce(*mut sys::shmq_msg, &mut usize) -> i32,
) -> Result<Vec<sys::shmq_msg>> {
    let (mut messages, mut count) = (Vec::with_capacity(max), 0);
    if received(call(messages.as_mut_ptr(), &mut count))? {
        messages.set_len(count);
    }
    Ok(messages)
}
