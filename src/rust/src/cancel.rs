//! Cancel tokens.
use crate::error::check;
use crate::{sys, Result};
use std::ptr;

/// A token that ends the waits of each handle that was opened with it. It stays fired.
///
/// Threads may share it, and it may be dropped before those handles are.
#[derive(Debug)]
pub struct Cancel(*mut sys::shmq_cancel);

// SAFETY: a token may be used from any thread.
unsafe impl Send for Cancel {}
// SAFETY: its state and its count of users are atomic.
unsafe impl Sync for Cancel {}

impl Cancel {
    /// Makes a token that has not fired.
    pub fn new() -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: it has no parents.
        check(unsafe { sys::shmq_cancel_create(ptr::null(), 0, &mut raw) }).map(|()| Self(raw))
    }

    /// Makes the waits fail with [`Canceled`](crate::ErrorKind::Canceled), now and later.
    pub fn fire(&self) {
        // SAFETY: the token is alive.
        unsafe { sys::shmq_cancel_fire(self.0) }
    }

    /// Whether it has fired.
    pub fn fired(&self) -> bool {
        // SAFETY: the token is alive.
        unsafe { sys::shmq_cancel_fired(self.0) }
    }

    /// The C token, for the functions of [`sys`]. Do not destroy it.
    pub fn as_raw(&self) -> *mut sys::shmq_cancel {
        self.0
    }
}

impl Drop for Cancel {
    fn drop(&mut self) {
        // SAFETY: each handle that uses the token keeps it alive for itself.
        unsafe { sys::shmq_cancel_destroy(self.0) }
    }
}
