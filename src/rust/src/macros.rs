//! What the settings, handles and messages of every kind have in common.

/// A C struct, filled by its `*_init` function.
macro_rules! defaults {
    ($init:ident) => {{
        // SAFETY: these structs are plain data, for which zeroes are valid.
        let mut raw = unsafe { std::mem::zeroed() };
        let size = std::mem::size_of_val(&raw);
        // SAFETY: it writes `size` bytes, and cannot fail for a whole struct.
        unsafe { $crate::sys::$init(&mut raw, size) };
        raw
    }};
}

/// A struct of plain settings, whose defaults are the library's.
macro_rules! settings {
    ($(#[$doc:meta])* $name:ident: $raw:ident = $init:ident {
        $($(#[$field_doc:meta])* $field:ident: $type:ty = $raw_field:ident,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                let raw: $crate::sys::$raw = defaults!($init);
                Self { $($field: $crate::values::Setting::from_raw(raw.$raw_field),)* }
            }
        }

        impl $name {
            pub(crate) fn to_raw(&self) -> $crate::sys::$raw {
                let mut raw: $crate::sys::$raw = defaults!($init);
                $(raw.$raw_field = $crate::values::Setting::to_raw(self.$field);)*
                raw
            }
        }
    };
}

/// The options for opening a handle: those that every kind has, and then its own. `Config` is the
/// one in scope.
macro_rules! options {
    ($(#[$doc:meta])* $name:ident: $raw:ident = $init:ident { $($own:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default)]
        pub struct $name<'a> {
            /// Create the channel or stream with these settings if it is missing. One that exists
            /// is used as it is.
            pub create: Option<Config>,
            /// How long to wait for the channel or stream to exist.
            pub wait: std::time::Duration,
            /// Once this token fires, the handle's waits fail.
            pub cancel: Option<&'a $crate::Cancel>,
            /// How the handle spends its waits.
            pub spin: $crate::Spin,
            $($own)*
        }

        impl $name<'_> {
            /// Lends `open` the C struct, with the common options set.
            fn with_common<T>(&self, open: impl FnOnce($crate::sys::$raw) -> T) -> T {
                let create = self.create.as_ref().map(Config::to_raw);
                open($crate::sys::$raw {
                    create: $crate::values::or_null(&create),
                    wait_ns: $crate::values::timeout_ns(self.wait),
                    cancel: self.cancel.map_or(std::ptr::null_mut(), $crate::Cancel::as_raw),
                    spin: self.spin as u32,
                    ..defaults!($init)
                })
            }
        }
    };
}

/// A type that owns an open C handle. The pointer keeps it from being `Sync`.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident: $raw:ident, $close:path, $fd:ident) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name(*mut $crate::sys::$raw);

        // SAFETY: a C handle may move between threads.
        unsafe impl Send for $name {}

        impl $name {
            fn attach(open: impl FnOnce(&mut *mut $crate::sys::$raw) -> i32) -> $crate::Result<Self> {
                let mut raw = std::ptr::null_mut();
                $crate::error::check(open(&mut raw)).map(|()| Self(raw))
            }

            /// The C handle, for the functions of [`sys`](crate::sys). Do not close it.
            #[inline]
            pub fn as_raw(&self) -> *mut $crate::sys::$raw {
                self.0
            }

            /// A descriptor for an event loop. Whenever it is readable, call the handle with
            /// [`NOWAIT`](crate::NOWAIT) until that times out.
            pub fn fd(&self) -> $crate::Result<std::os::fd::BorrowedFd<'_>> {
                let mut fd = -1;
                // SAFETY: the handle is open, and keeps the descriptor open for as long as it is.
                unsafe {
                    $crate::error::check($crate::sys::$fd(self.0, &mut fd))?;
                    Ok(std::os::fd::BorrowedFd::borrow_raw(fd))
                }
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: the handle is open, and nothing borrows from it any more.
                unsafe { $close(self.0) }
            }
        }
    };
}

/// The methods of a type whose field `raw` has a payload that is valid for as long as it lives.
macro_rules! payload {
    () => {
        /// The payload, which is not copied. It cannot be used once `self` is consumed.
        #[inline]
        pub fn data(&self) -> &[u8] {
            // SAFETY: whatever lets go of the payload consumes `self`.
            unsafe { $crate::values::bytes(self.raw.data, self.raw.size) }
        }

        /// The payload, if it is UTF-8.
        pub fn text(&self) -> std::result::Result<&str, std::str::Utf8Error> {
            std::str::from_utf8(self.data())
        }
    };
}

/// The methods of a type whose field `raw` is a `shmq_msg`.
macro_rules! message {
    () => {
        payload!();

        /// The message's number, which counts up from 1 in the order of sending.
        pub fn id(&self) -> u64 {
            self.raw.id
        }

        /// The tag that the writer gave the message, or 0.
        pub fn tag(&self) -> u64 {
            self.raw.tag
        }

        /// How often the message has been delivered, counting this time.
        pub fn deliveries(&self) -> u32 {
            self.raw.deliveries
        }
    };
}

/// The methods of a type whose field `raw` is a `shmq_buffer`.
macro_rules! reservation {
    () => {
        /// The bytes to fill. They start out as whatever an earlier message left there.
        #[inline]
        pub fn data_mut(&mut self) -> &mut [u8] {
            // SAFETY: nobody else uses them until the commit, which consumes `self`.
            unsafe { std::slice::from_raw_parts_mut(self.raw.data.cast(), self.raw.size) }
        }

        /// Sends no more than the first `size` bytes.
        pub fn truncate(&mut self, size: usize) {
            self.raw.size = self.raw.size.min(size);
        }

        /// Sets the tag that readers will see.
        pub fn set_tag(&mut self, tag: u64) {
            self.raw.tag = tag;
        }
    };
}
