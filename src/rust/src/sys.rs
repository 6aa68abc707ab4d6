//! The whole C interface, which the headers in `include/shmq` document.
// Written by tests/rust/declarations.py. Do not edit it.
#![allow(missing_docs, non_camel_case_types)]
use std::ffi::{c_char, c_void};

pub const SHMQ_OK: i32 = 0;
pub const SHMQ_ETIMEDOUT: i32 = -1;
pub const SHMQ_ECLOSED: i32 = -2;
pub const SHMQ_EFAILED: i32 = -3;
pub const SHMQ_ECANCELED: i32 = -4;
pub const SHMQ_ETOOBIG: i32 = -5;
pub const SHMQ_ESTALE: i32 = -6;
pub const SHMQ_EBUSY: i32 = -7;
pub const SHMQ_EEXIST: i32 = -8;
pub const SHMQ_ENOENT: i32 = -9;
pub const SHMQ_EACCES: i32 = -10;
pub const SHMQ_ECORRUPT: i32 = -11;
pub const SHMQ_EVERSION: i32 = -12;
pub const SHMQ_EINVAL: i32 = -13;
pub const SHMQ_ENOSPC: i32 = -14;
pub const SHMQ_EDEADFULL: i32 = -15;
pub const SHMQ_ENAMESPACE: i32 = -16;
pub const SHMQ_EFORKED: i32 = -17;
pub const SHMQ_ESYSTEM: i32 = -18;
pub const SHMQ_FULL_WAIT: u32 = 0;
pub const SHMQ_FULL_DROP_WRITE: u32 = 1;
pub const SHMQ_FULL_DROP_NEWEST: u32 = 2;
pub const SHMQ_FULL_DROP_OLDEST: u32 = 3;
pub const SHMQ_SINGLE_WRITER: u32 = 1;
pub const SHMQ_SINGLE_READER: u32 = 2;
pub const SHMQ_CONTAINERS: u32 = 4;
pub const SHMQ_REMOVE_FORCE: u32 = 1;
pub const SHMQ_ORPHANS_DRY_RUN: u32 = 1;
pub const SHMQ_SPIN_ADAPT: u32 = 0;
pub const SHMQ_SPIN_NEVER: u32 = 1;
pub const SHMQ_SPIN_ALWAYS: u32 = 2;
pub const SHMQ_FATE_QUEUED: u32 = 1;
pub const SHMQ_FATE_LEASED: u32 = 2;
pub const SHMQ_FATE_DEAD: u32 = 3;
pub const SHMQ_FATE_ACKED: u32 = 4;
pub const SHMQ_FATE_DRAINED: u32 = 5;
pub const SHMQ_FATE_UNKNOWN: u32 = 6;
pub const SHMQ_STATE_OPEN: u32 = 0;
pub const SHMQ_STATE_DRAINING: u32 = 1;
pub const SHMQ_STATE_DONE: u32 = 2;
pub const SHMQ_STATE_FAILED: u32 = 3;
pub const SHMQ_ROLE_WRITER: u32 = 1;
pub const SHMQ_ROLE_READER: u32 = 2;
pub const SHMQ_WAITING_NOT: u32 = 0;
pub const SHMQ_WAITING_MESSAGE: u32 = 1;
pub const SHMQ_WAITING_END: u32 = 2;
pub const SHMQ_WAITING_CAPACITY: u32 = 3;
pub const SHMQ_WAITING_MEMORY: u32 = 4;
pub const SHMQ_WAITING_SLOT: u32 = 5;
pub const SHMQ_WAITING_READER: u32 = 6;
pub const SHMQ_WAITING_ACKS: u32 = 7;
pub const SHMQ_WAITING_LOCK: u32 = 8;
pub const SHMQ_MESSAGE_RESERVED: u32 = 1;
pub const SHMQ_MESSAGE_QUEUED: u32 = 2;
pub const SHMQ_MESSAGE_LEASED: u32 = 3;
pub const SHMQ_MESSAGE_DEAD: u32 = 4;
pub const SHMQ_STAT_MESSAGES: u32 = 1;
pub const SHMQ_DRAIN_DISCARD: u32 = 1;
pub const SHMQ_DRAIN_FROM_CRASHED: u32 = 2;
pub const SHMQ_DRAIN_ALL: u32 = 4;
pub const SHMQ_DRAIN_PURGE_DEAD: u32 = 8;
pub const SHMQ_DRAIN_REQUEUE_DEAD: u32 = 16;
pub const SHMQ_DRAIN_REQUEUE: u32 = 32;
pub const SHMQ_DRAIN_DRY_RUN: u32 = 64;
pub const SHMQ_STAGE_CALLBACK: u32 = 0;
pub const SHMQ_STAGE_WORKER: u32 = 1;
pub const SHMQ_STAGE_EACH: u32 = 2;
pub const SHMQ_STAGE_PIPE: u32 = 3;
pub const SHMQ_STAGE_FILTER: u32 = 4;
pub const SHMQ_STAGE_PROGRAM: u32 = 5;
pub const SHMQ_STAGE_STDIN_ONLY: u32 = 1;
pub const SHMQ_STAGE_TAG: u32 = 2;
pub const SHMQ_STAGE_QUOTE_STDERR: u32 = 4;
pub const SHMQ_STAGE_GROUP_STDERR: u32 = 8;
pub const SHMQ_STAGE_EXIT_IS_FINAL: u32 = 16;
pub const SHMQ_STAGE_KEEP_FAILED_OUTPUT: u32 = 32;
pub const SHMQ_FORMAT_LINE: u32 = 0;
pub const SHMQ_FORMAT_NUL: u32 = 1;
pub const SHMQ_FORMAT_LEN32: u32 = 2;
pub const SHMQ_OUTPUT_DEFAULT: u32 = 0;
pub const SHMQ_OUTPUT_LINE: u32 = 1;
pub const SHMQ_OUTPUT_NUL: u32 = 2;
pub const SHMQ_OUTPUT_LEN32: u32 = 3;
pub const SHMQ_OUTPUT_RAW: u32 = 4;
pub const SHMQ_PIPELINE_ABORT_ON_ERROR: u32 = 1;
pub const SHMQ_PIPELINE_KEEP_ORDER: u32 = 2;
pub const SHMQ_PIPELINE_RESUME: u32 = 4;
pub const SHMQ_PIPELINE_ADOPT_ORPHANS: u32 = 8;
pub const SHMQ_STREAM_BLOCK: u32 = 0;
pub const SHMQ_STREAM_SKIP: u32 = 1;
pub const SHMQ_STREAM_LATEST: u32 = 2;
pub const SHMQ_SAVE_REMOVE: u32 = 1;
pub const SHMQ_SLOW_BLOCK: u32 = 0;
pub const SHMQ_SLOW_DROP: u32 = 1;
pub const SHMQ_SLOW_DISCONNECT: u32 = 2;
pub const SHMQ_DURABLE: u32 = 0;
pub const SHMQ_TIED: u32 = 1;
pub const SHMQ_TEMPORARY: u32 = 2;
pub const SHMQ_CALL_OVERHEAD: i32 = 48;
pub const SHMQ_ERROR_MAX: i32 = 255;
pub const SHMQ_FOREVER: i64 = -1;
pub const SHMQ_LATENCY_BUCKETS: i32 = 32;
pub const SHMQ_NAME_MAX: i32 = 200;
pub const SHMQ_NOTE_MAX: i32 = 87;
pub const SHMQ_NOWAIT: i64 = 0;
pub const SHMQ_OWN_GROUP: u32 = 4294967295;
pub const SHMQ_PREVIEW_MAX: i32 = 64;
pub const SHMQ_PRODUCER_MAX: i32 = 111;
pub const SHMQ_REASON_MAX: i32 = 127;
pub const SHMQ_SELECT_MAX: i32 = 63;
pub const SHMQ_STREAM_DELIVERIES_MAX: i32 = 16;
pub const SHMQ_STREAM_NEXT: u64 = 0;
pub const SHMQ_STREAM_OLDEST: u64 = 18446744073709551615;
pub const SHMQ_STREAM_SUBSCRIPTION_MAX: i32 = 63;
pub const SHMQ_TROUBLE_MAX: i32 = 31;
pub const SHMQ_WORKERS_MAX: i32 = 1024;
pub const SHMQ_WORKERS_PER_CORE: u32 = 4294967295;

pub type shmq_full_mode = u32;
pub type shmq_spin = u32;
pub type shmq_fate = u32;
pub type shmq_state = u32;
pub type shmq_role = u32;
pub type shmq_waiting = u32;
pub type shmq_message_state = u32;
pub type shmq_stage_kind = u32;
pub type shmq_format = u32;
pub type shmq_output_format = u32;
pub type shmq_stream_slow = u32;
pub type shmq_slow_policy = u32;
pub type shmq_lifetime = u32;
pub type shmq_orphan_visitor = Option<unsafe extern "C" fn(*mut c_void, *const c_char, u64) -> i32>;
pub type shmq_job_fn = Option<unsafe extern "C" fn(*mut shmq_job, *const shmq_msg, *mut c_void) -> i32>;

#[repr(C)] pub struct shmq_cancel { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_config {
    pub struct_size: u32,
    pub flags: u32,
    pub capacity: u64,
    pub max_size: u64,
    pub memory: u64,
    pub lease_ns: i64,
    pub full_mode: shmq_full_mode,
    pub max_deliveries: u32,
    pub mode: u32,
    pub group: u32,
    pub writers: u32,
    pub spare_slots: u32,
    pub max_participants: u32,
    pub format: u32,
    pub retry_delay_ns: i64,
    pub retry_delay_max_ns: i64,
    pub max_delayed: u32,
    pub unused_: u32,
}

#[repr(C)] pub struct shmq_claim { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_msg {
    pub data: *const c_void,
    pub size: usize,
    pub id: u64,
    pub tag: u64,
    pub sent_ns: i64,
    pub deliveries: u32,
    pub slot_: u32,
    pub receipt_: u64,
    pub reader_: *const c_void,
}

#[repr(C)] pub struct shmq_writer { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_writer_options {
    pub struct_size: u32,
    pub spin: u32,
    pub create: *const shmq_config,
    pub wait_ns: i64,
    pub cancel: *mut shmq_cancel,
    pub on_drop: Option<unsafe extern "C" fn(*mut c_void, *const shmq_msg)>,
    pub context: *mut c_void,
    pub lock_wait_ns: i64,
    pub producer: *const c_char,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_send_options {
    pub struct_size: u32,
    pub priority: u32,
    pub tag: u64,
    pub delay_ns: i64,
    pub ttl_ns: i64,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_item {
    pub data: *const c_void,
    pub size: usize,
    pub tag: u64,
    pub id: u64,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_buffer {
    pub data: *mut c_void,
    pub size: usize,
    pub tag: u64,
    pub id: u64,
    pub slot_: u32,
    pub unused_: u32,
    pub receipt_: u64,
    pub writer_: *const c_void,
}

#[repr(C)] pub struct shmq_reader { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_reader_options {
    pub struct_size: u32,
    pub spin: u32,
    pub create: *const shmq_config,
    pub wait_ns: i64,
    pub cancel: *mut shmq_cancel,
    pub lock_wait_ns: i64,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_ticket {
    pub id: u64,
    pub drained_: u64,
    pub slot_: u32,
    pub incarnation_: u32,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_outcome {
    pub fate: shmq_fate,
    pub deliveries: u32,
    pub reason: [c_char; 88],
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_case {
    pub reader: *mut shmq_reader,
    pub writer: *mut shmq_writer,
    pub size: usize,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_participant {
    pub pid: i32,
    pub role: shmq_role,
    pub alive: bool,
    pub holds_lock: bool,
    pub waiting: shmq_waiting,
    pub command: [c_char; 32],
    pub holding: u64,
    pub oldest_held_ns: i64,
    pub age_ns: i64,
    pub trouble: [c_char; 32],
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_message_info {
    pub id: u64,
    pub tag: u64,
    pub size: u64,
    pub state: shmq_message_state,
    pub deliveries: u32,
    pub owner_pid: i32,
    pub sender_pid: i32,
    pub sender_crashed: bool,
    pub holder_crashed: bool,
    pub age_ns: i64,
    pub held_ns: i64,
    pub delay_ns: i64,
    pub note: [c_char; 88],
    pub preview_size: u64,
    pub preview: [u8; 64],
    pub attempts: u32,
    pub priority: u32,
    pub ttl_ns: i64,
    pub unused_: [u64; 2],
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_latency {
    pub counts: [u64; 32],
    pub sum_us: u64,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_producer_info {
    pub name: [c_char; 112],
    pub sequence: u64,
    pub pid: i32,
    pub unused_: [u32; 5],
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_status {
    pub config: *const shmq_config,
    pub state: shmq_state,
    pub aborted: bool,
    pub needs_repair: bool,
    pub error: [c_char; 256],
    pub format_version: u32,
    pub owner_uid: u32,
    pub segment_bytes: u64,
    pub slots: u64,
    pub memory_used: u64,
    pub memory_dead: u64,
    pub reserved: u64,
    pub queued: u64,
    pub leased: u64,
    pub dead: u64,
    pub delayed: u64,
    pub orphaned: u64,
    pub damaged: u64,
    pub oldest_queued_ns: i64,
    pub oldest_lease_ns: i64,
    pub sent: u64,
    pub acked: u64,
    pub dropped: u64,
    pub drained: u64,
    pub redelivered: u64,
    pub expired: u64,
    pub crashes: u64,
    pub writers_finished: u64,
    pub participant_count: usize,
    pub participants: *const shmq_participant,
    pub crash_count: usize,
    pub recent_crashes: *const shmq_participant,
    pub message_count: usize,
    pub messages: *const shmq_message_info,
    pub identity: u64,
    pub temporary: bool,
    pub is_orphan: bool,
    pub memory_wanted: u64,
    pub memory_blocker_id: u64,
    pub memory_blocker_pid: i32,
    pub unused_: u32,
    pub outlived: u64,
    pub delayed_held: u64,
    pub forwards_remembered: u64,
    pub forwards_most: u64,
    pub producer_count: usize,
    pub producers: *const shmq_producer_info,
    pub queue_time: shmq_latency,
    pub ack_time: shmq_latency,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_peek_options {
    pub struct_size: u32,
    pub state: shmq_message_state,
    pub id: u64,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_drain_options {
    pub struct_size: u32,
    pub flags: u32,
    pub id: u64,
    pub pid: i64,
    pub older_than_ns: i64,
    pub save: Option<unsafe extern "C" fn(*mut c_void, *const shmq_msg, *const c_char) -> i32>,
    pub context: *mut c_void,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_drain_report {
    pub struct_size: u32,
    pub locks_repaired: u32,
    pub crashed: u64,
    pub reservations_freed: u64,
    pub requeued: u64,
    pub dead_lettered: u64,
    pub revoked: u64,
    pub dead_requeued: u64,
    pub freed: u64,
    pub freed_bytes: u64,
    pub escaped: u64,
    pub damaged: u64,
}

#[repr(C)] pub struct shmq_client { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_client_options {
    pub struct_size: u32,
    pub max_calls: u32,
    pub create: *const shmq_config,
    pub wait_ns: i64,
    pub cancel: *mut shmq_cancel,
    pub lock_wait_ns: i64,
    pub max_reply_size: u64,
    pub reply_memory: u64,
    pub spin: u32,
    pub unused_: u32,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_result {
    pub status: i32,
    pub unused_: u32,
    pub data: *const c_void,
    pub size: usize,
    pub reason: *const c_char,
    pub id: u64,
    pub tag: u64,
}

#[repr(C)] pub struct shmq_server { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_request {
    pub data: *const c_void,
    pub size: usize,
    pub deadline_ns: i64,
    pub max_reply_size: usize,
    pub is_call: bool,
    pub lease: shmq_msg,
    pub caller_: u64,
    pub call_: u64,
    pub word_at_: u64,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_limiter_config {
    pub struct_size: u32,
    pub flags: u32,
    pub slots: u64,
    pub rate: f64,
    pub burst: u64,
    pub mode: u32,
    pub group: u32,
    pub max_participants: u32,
    pub unused_: u32,
}

#[repr(C)] pub struct shmq_limiter { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_limiter_options {
    pub struct_size: u32,
    pub unused_: u32,
    pub create: *const shmq_limiter_config,
    pub wait_ns: i64,
    pub cancel: *mut shmq_cancel,
    pub lock_wait_ns: i64,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_limiter_participant {
    pub pid: i32,
    pub alive: bool,
    pub command: [c_char; 32],
    pub holding: u64,
    pub wanted: u64,
    pub held_ns: i64,
    pub waited_ns: i64,
    pub unused_: [u64; 4],
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_limiter_status {
    pub config: *const shmq_limiter_config,
    pub in_use: u64,
    pub orphaned: u64,
    pub available: u64,
    pub waiting: u64,
    pub acquired: u64,
    pub crashes: u64,
    pub participant_count: usize,
    pub participants: *const shmq_limiter_participant,
}

#[repr(C)] pub struct shmq_job { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_stage {
    pub struct_size: u32,
    pub kind: shmq_stage_kind,
    pub workers: u32,
    pub flags: u32,
    pub command: *const c_char,
    pub callback: shmq_job_fn,
    pub context: *mut c_void,
    pub block_size: u64,
    pub ok_exit: [u64; 4],
    pub argv: *const *const c_char,
    pub max_args: u64,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_failure {
    pub text: *const c_char,
    pub reason: *const c_char,
    pub code: i32,
    pub stage: u32,
    pub worker: u32,
    pub exit_status: i32,
    pub signal: i32,
    pub message_id: u64,
    pub data: *const c_void,
    pub size: usize,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_pipeline_report {
    pub struct_size: u32,
    pub unused_: u32,
    pub inputs: u64,
    pub expected: u64,
    pub done: u64,
    pub failed: u64,
    pub skipped: u64,
    pub restarts: u64,
    pub in_flight: u64,
    pub discarded: u64,
    pub failure: *const shmq_failure,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_pipeline_options {
    pub struct_size: u32,
    pub flags: u32,
    pub name: *const c_char,
    pub capacity: u64,
    pub max_size: u64,
    pub max_deliveries: u32,
    pub format: shmq_format,
    pub input_fd: i32,
    pub output_fd: i32,
    pub input_channel: *const c_char,
    pub output_channel: *const c_char,
    pub job_timeout_ns: i64,
    pub grace_ns: i64,
    pub rate: f64,
    pub joblog: *const c_char,
    pub stop: *mut shmq_cancel,
    pub cancel: *mut shmq_cancel,
    pub context: *mut c_void,
    pub on_result: Option<unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> i32>,
    pub on_failed_input: Option<unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> i32>,
    pub on_failure: Option<unsafe extern "C" fn(*mut c_void, *const shmq_failure)>,
    pub on_warning: Option<unsafe extern "C" fn(*mut c_void, *const c_char)>,
    pub on_progress: Option<unsafe extern "C" fn(*mut c_void, *const shmq_pipeline_report)>,
    pub on_stderr: Option<unsafe extern "C" fn(*mut c_void, *const c_void, usize)>,
    pub linger_ns: i64,
    pub retry_delay_ns: i64,
    pub retry_delay_max_ns: i64,
    pub output_format: shmq_output_format,
    pub unused_: u32,
}

#[repr(C)] pub struct shmq_pipeline { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_stream_config {
    pub struct_size: u32,
    pub flags: u32,
    pub memory: u64,
    pub max_size: u64,
    pub capacity: u64,
    pub mode: u32,
    pub group: u32,
    pub max_subscriptions: u32,
    pub max_participants: u32,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_stream_subscribe_options {
    pub struct_size: u32,
    pub slow: shmq_stream_slow,
    pub from: u64,
}

#[repr(C)] pub struct shmq_stream_writer { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_stream_writer_options {
    pub struct_size: u32,
    pub spin: u32,
    pub create: *const shmq_stream_config,
    pub wait_ns: i64,
    pub cancel: *mut shmq_cancel,
}

#[repr(C)] pub struct shmq_stream_reader { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_stream_reader_options {
    pub struct_size: u32,
    pub spin: u32,
    pub create: *const shmq_stream_config,
    pub wait_ns: i64,
    pub cancel: *mut shmq_cancel,
    pub subscribe: *const shmq_stream_subscribe_options,
    pub standby_ns: i64,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_stream_case {
    pub reader: *mut shmq_stream_reader,
    pub writer: *mut shmq_stream_writer,
    pub channel_reader: *mut shmq_reader,
    pub channel_writer: *mut shmq_writer,
    pub size: usize,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_stream_subscription_info {
    pub name: [c_char; 64],
    pub slow: shmq_stream_slow,
    pub pid: i32,
    pub crashed: bool,
    pub holds_back: bool,
    pub deliveries: u32,
    pub position: u64,
    pub lag: u64,
    pub lag_bytes: u64,
    pub lag_ns: i64,
    pub unacked: u64,
    pub missed: u64,
    pub unused_: [u64; 4],
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_stream_status {
    pub config: *const shmq_stream_config,
    pub state: shmq_state,
    pub aborted: bool,
    pub error: [c_char; 256],
    pub format_version: u32,
    pub owner_uid: u32,
    pub segment_bytes: u64,
    pub identity: u64,
    pub sent: u64,
    pub oldest_id: u64,
    pub memory_used: u64,
    pub memory_held: u64,
    pub oldest_ns: i64,
    pub newest_ns: i64,
    pub crashes: u64,
    pub subscription_count: usize,
    pub subscriptions: *const shmq_stream_subscription_info,
    pub participant_count: usize,
    pub participants: *const shmq_participant,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_save_options {
    pub struct_size: u32,
    pub flags: u32,
    pub on_saved: Option<unsafe extern "C" fn(*mut c_void) -> i32>,
    pub context: *mut c_void,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_restore_options {
    pub struct_size: u32,
    pub unused_: u32,
    pub adjust_channel: Option<unsafe extern "C" fn(*mut c_void, *mut shmq_config) -> i32>,
    pub adjust_stream: Option<unsafe extern "C" fn(*mut c_void, *mut shmq_stream_config) -> i32>,
    pub context: *mut c_void,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_topic_config {
    pub struct_size: u32,
    pub flags: u32,
    pub mode: u32,
    pub group: u32,
    pub max_subscriptions: u32,
    pub unused_: u32,
}

#[repr(C)] pub struct shmq_topic { _opaque: [u8; 0] }

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_topic_options {
    pub struct_size: u32,
    pub unused_: u32,
    pub create: *const shmq_topic_config,
    pub wait_ns: i64,
    pub cancel: *mut shmq_cancel,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_subscribe_options {
    pub struct_size: u32,
    pub slow: shmq_slow_policy,
    pub lifetime: shmq_lifetime,
    pub unused_: u32,
    pub create: *const shmq_config,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_publish_report {
    pub struct_size: u32,
    pub delivered: u32,
    pub dropped: u32,
    pub disconnected: u32,
    pub pending: u32,
    pub unused_: u32,
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_subscription_info {
    pub channel: [c_char; 201],
    pub connected: bool,
    pub crashed: bool,
    pub slow: shmq_slow_policy,
    pub lifetime: shmq_lifetime,
    pub pid: i32,
    pub dropped: u64,
    pub unused_: [u64; 4],
}

#[repr(C)] #[derive(Clone, Copy, Debug)]
pub struct shmq_topic_status {
    pub config: *const shmq_topic_config,
    pub state: shmq_state,
    pub error: [c_char; 256],
    pub published: u64,
    pub dropped: u64,
    pub disconnected: u64,
    pub crashes: u64,
    pub subscription_count: usize,
    pub subscriptions: *const shmq_subscription_info,
}

extern "C" {
    pub fn shmq_strerror(code: i32) -> *const c_char;
    pub fn shmq_last_error() -> *const c_char;
    pub fn shmq_version() -> *const c_char;
    pub fn shmq_directory() -> *const c_char;
    pub fn shmq_cancel_create(parents: *const *mut shmq_cancel, count: usize, out: *mut *mut shmq_cancel) -> i32;
    pub fn shmq_cancel_fire(token: *mut shmq_cancel);
    pub fn shmq_cancel_fired(token: *const shmq_cancel) -> bool;
    pub fn shmq_cancel_destroy(token: *mut shmq_cancel);
    pub fn shmq_create(name: *const c_char, config: *const shmq_config) -> i32;
    pub fn shmq_complete(name: *const c_char, error: *const c_char) -> i32;
    pub fn shmq_complete_within(name: *const c_char, error: *const c_char, cancel: *mut shmq_cancel, timeout_ns: i64) -> i32;
    pub fn shmq_abort(name: *const c_char, error: *const c_char) -> i32;
    pub fn shmq_wait(name: *const c_char, cancel: *mut shmq_cancel, timeout_ns: i64) -> i32;
    pub fn shmq_unlink(name: *const c_char) -> i32;
    pub fn shmq_remove(name: *const c_char, flags: u32) -> i32;
    pub fn shmq_list(visit: Option<unsafe extern "C" fn(*mut c_void, *const c_char) -> i32>, context: *mut c_void) -> i32;
    pub fn shmq_create_temporary(name: *const c_char, config: *const shmq_config, out: *mut *mut shmq_claim) -> i32;
    pub fn shmq_claim_open(name: *const c_char, out: *mut *mut shmq_claim) -> i32;
    pub fn shmq_claim_close(claim: *mut shmq_claim);
    pub fn shmq_remove_orphans(flags: u32, visit: shmq_orphan_visitor, context: *mut c_void) -> i32;
    pub fn shmq_attempt(msg: *const shmq_msg) -> u32;
    pub fn shmq_writer_open(name: *const c_char, options: *const shmq_writer_options, out: *mut *mut shmq_writer) -> i32;
    pub fn shmq_writer_config(w: *const shmq_writer) -> *const shmq_config;
    pub fn shmq_send(w: *mut shmq_writer, data: *const c_void, size: usize, timeout_ns: i64) -> i32;
    pub fn shmq_send_tagged(w: *mut shmq_writer, data: *const c_void, size: usize, tag: u64, timeout_ns: i64) -> i32;
    pub fn shmq_send_with(w: *mut shmq_writer, data: *const c_void, size: usize, options: *const shmq_send_options, timeout_ns: i64) -> i32;
    pub fn shmq_send_batch(w: *mut shmq_writer, items: *mut shmq_item, count: usize, sent: *mut usize, timeout_ns: i64) -> i32;
    pub fn shmq_reserve(w: *mut shmq_writer, size: usize, buffer: *mut shmq_buffer, timeout_ns: i64) -> i32;
    pub fn shmq_commit(w: *mut shmq_writer, buffer: *mut shmq_buffer, timeout_ns: i64) -> i32;
    pub fn shmq_unreserve(w: *mut shmq_writer, buffer: *const shmq_buffer) -> i32;
    pub fn shmq_flush(w: *mut shmq_writer, timeout_ns: i64) -> i32;
    pub fn shmq_writer_complete(w: *mut shmq_writer, error: *const c_char) -> i32;
    pub fn shmq_writer_close(w: *mut shmq_writer);
    pub fn shmq_writer_abandon(w: *mut shmq_writer);
    pub fn shmq_reader_open(name: *const c_char, options: *const shmq_reader_options, out: *mut *mut shmq_reader) -> i32;
    pub fn shmq_reader_config(r: *const shmq_reader) -> *const shmq_config;
    pub fn shmq_recv(r: *mut shmq_reader, msg: *mut shmq_msg, timeout_ns: i64) -> i32;
    pub fn shmq_recv_batch(r: *mut shmq_reader, msgs: *mut shmq_msg, max: usize, count: *mut usize, timeout_ns: i64) -> i32;
    pub fn shmq_ack(r: *mut shmq_reader, msg: *const shmq_msg) -> i32;
    pub fn shmq_ack_batch(r: *mut shmq_reader, msgs: *const shmq_msg, count: usize) -> i32;
    pub fn shmq_nack(r: *mut shmq_reader, msg: *const shmq_msg, delay_ns: i64, reason: *const c_char) -> i32;
    pub fn shmq_suspect(r: *mut shmq_reader, msg: *const shmq_msg, reason: *const c_char) -> i32;
    pub fn shmq_dead_letter(r: *mut shmq_reader, msg: *const shmq_msg, reason: *const c_char) -> i32;
    pub fn shmq_release(r: *mut shmq_reader, msg: *const shmq_msg) -> i32;
    pub fn shmq_renew(r: *mut shmq_reader, msg: *const shmq_msg) -> i32;
    pub fn shmq_annotate(r: *mut shmq_reader, msg: *const shmq_msg, note: *const c_char) -> i32;
    pub fn shmq_reader_close(r: *mut shmq_reader);
    pub fn shmq_forward(r: *mut shmq_reader, input: *const shmq_msg, w: *mut shmq_writer, data: *const c_void, size: usize, timeout_ns: i64) -> i32;
    pub fn shmq_forward_batch(r: *mut shmq_reader, input: *const shmq_msg, w: *mut shmq_writer, items: *mut shmq_item, count: usize, timeout_ns: i64) -> i32;
    pub fn shmq_forward_buffers(r: *mut shmq_reader, input: *const shmq_msg, w: *mut shmq_writer, buffers: *mut shmq_buffer, count: usize, timeout_ns: i64) -> i32;
    pub fn shmq_can_forward(r: *const shmq_reader, w: *const shmq_writer) -> i32;
    pub fn shmq_forget_forwards(name: *const c_char, source_identity: u64) -> i32;
    pub fn shmq_writer_sequence(w: *const shmq_writer) -> u64;
    pub fn shmq_forget_producer(name: *const c_char, producer: *const c_char) -> i32;
    pub fn shmq_writer_identity(w: *const shmq_writer) -> u64;
    pub fn shmq_reader_identity(r: *const shmq_reader) -> u64;
    pub fn shmq_room(w: *const shmq_writer, places: *mut u64) -> i32;
    pub fn shmq_commit_tracked(w: *mut shmq_writer, buffer: *mut shmq_buffer, ticket: *mut shmq_ticket, timeout_ns: i64) -> i32;
    pub fn shmq_track(w: *const shmq_writer, ticket: *mut shmq_ticket, outcome: *mut shmq_outcome) -> i32;
    pub fn shmq_purge(w: *mut shmq_writer, ticket: *const shmq_ticket) -> i32;
    pub fn shmq_select(cases: *const shmq_case, count: usize, ready: *mut usize, cancel: *mut shmq_cancel, timeout_ns: i64) -> i32;
    pub fn shmq_reader_fd(r: *mut shmq_reader, fd: *mut i32) -> i32;
    pub fn shmq_writer_fd(w: *mut shmq_writer, fd: *mut i32) -> i32;
    pub fn shmq_reader_set_trouble(r: *mut shmq_reader, trouble: *const c_char) -> i32;
    pub fn shmq_writer_set_trouble(w: *mut shmq_writer, trouble: *const c_char) -> i32;
    pub fn shmq_stat(name: *const c_char, flags: u32, out: *mut *mut shmq_status) -> i32;
    pub fn shmq_status_free(status: *mut shmq_status);
    pub fn shmq_peek(name: *const c_char, options: *const shmq_peek_options, visit: Option<unsafe extern "C" fn(*mut c_void, *const shmq_msg, shmq_message_state, *const c_char) -> i32>, context: *mut c_void) -> i32;
    pub fn shmq_drain(name: *const c_char, options: *const shmq_drain_options, report: *mut shmq_drain_report) -> i32;
    pub fn shmq_client_open(name: *const c_char, options: *const shmq_client_options, out: *mut *mut shmq_client) -> i32;
    pub fn shmq_client_max_size(c: *const shmq_client) -> usize;
    pub fn shmq_call(c: *mut shmq_client, data: *const c_void, size: usize, result: *mut shmq_result, timeout_ns: i64) -> i32;
    pub fn shmq_call_start(c: *mut shmq_client, data: *const c_void, size: usize, tag: u64, timeout_ns: i64, id: *mut u64) -> i32;
    pub fn shmq_call_next(c: *mut shmq_client, result: *mut shmq_result, wait_ns: i64) -> i32;
    pub fn shmq_call_abandon(c: *mut shmq_client, id: u64) -> i32;
    pub fn shmq_client_fd(c: *mut shmq_client, fd: *mut i32) -> i32;
    pub fn shmq_client_close(c: *mut shmq_client);
    pub fn shmq_server_open(name: *const c_char, options: *const shmq_reader_options, out: *mut *mut shmq_server) -> i32;
    pub fn shmq_server_reader(s: *mut shmq_server) -> *mut shmq_reader;
    pub fn shmq_server_recv(s: *mut shmq_server, request: *mut shmq_request, timeout_ns: i64) -> i32;
    pub fn shmq_request_wanted(s: *mut shmq_server, request: *const shmq_request) -> bool;
    pub fn shmq_reply(s: *mut shmq_server, request: *const shmq_request, data: *const c_void, size: usize, timeout_ns: i64) -> i32;
    pub fn shmq_reply_error(s: *mut shmq_server, request: *const shmq_request, reason: *const c_char) -> i32;
    pub fn shmq_server_fd(s: *mut shmq_server, fd: *mut i32) -> i32;
    pub fn shmq_server_close(s: *mut shmq_server);
    pub fn shmq_limiter_create(name: *const c_char, config: *const shmq_limiter_config) -> i32;
    pub fn shmq_limiter_remove(name: *const c_char, flags: u32) -> i32;
    pub fn shmq_limiter_unlink(name: *const c_char) -> i32;
    pub fn shmq_limiter_list(visit: Option<unsafe extern "C" fn(*mut c_void, *const c_char) -> i32>, context: *mut c_void) -> i32;
    pub fn shmq_limiter_open(name: *const c_char, options: *const shmq_limiter_options, out: *mut *mut shmq_limiter) -> i32;
    pub fn shmq_limiter_settings(l: *const shmq_limiter) -> *const shmq_limiter_config;
    pub fn shmq_limiter_acquire(l: *mut shmq_limiter, weight: u64, timeout_ns: i64) -> i32;
    pub fn shmq_limiter_release(l: *mut shmq_limiter, weight: u64) -> i32;
    pub fn shmq_limiter_delay(l: *mut shmq_limiter, weight: u64, delay_ns: *mut i64) -> i32;
    pub fn shmq_limiter_close(l: *mut shmq_limiter);
    pub fn shmq_limiter_stat(name: *const c_char, flags: u32, out: *mut *mut shmq_limiter_status) -> i32;
    pub fn shmq_limiter_status_free(status: *mut shmq_limiter_status);
    pub fn shmq_job_emit(job: *mut shmq_job, data: *const c_void, size: usize) -> i32;
    pub fn shmq_job_fail(job: *mut shmq_job, format: *const c_char, ...) -> i32;
    pub fn shmq_job_cancel(job: *const shmq_job) -> *mut shmq_cancel;
    pub fn shmq_pipeline_cores() -> u32;
    pub fn shmq_pipeline_create(options: *const shmq_pipeline_options, out: *mut *mut shmq_pipeline) -> i32;
    pub fn shmq_pipeline_add_stage(pipeline: *mut shmq_pipeline, stage: *const shmq_stage) -> i32;
    pub fn shmq_pipeline_add_producer(pipeline: *mut shmq_pipeline, producer: *const shmq_stage) -> i32;
    pub fn shmq_pipeline_run(pipeline: *mut shmq_pipeline, report: *mut shmq_pipeline_report) -> i32;
    pub fn shmq_pipeline_destroy(pipeline: *mut shmq_pipeline);
    pub fn shmq_stream_create(name: *const c_char, config: *const shmq_stream_config) -> i32;
    pub fn shmq_stream_complete(name: *const c_char, error: *const c_char) -> i32;
    pub fn shmq_stream_abort(name: *const c_char, error: *const c_char) -> i32;
    pub fn shmq_stream_unlink(name: *const c_char) -> i32;
    pub fn shmq_stream_remove(name: *const c_char, flags: u32) -> i32;
    pub fn shmq_stream_list(visit: Option<unsafe extern "C" fn(*mut c_void, *const c_char) -> i32>, context: *mut c_void) -> i32;
    pub fn shmq_stream_subscribe(name: *const c_char, subscription: *const c_char, options: *const shmq_stream_subscribe_options) -> i32;
    pub fn shmq_stream_unsubscribe(name: *const c_char, subscription: *const c_char) -> i32;
    pub fn shmq_stream_seek(name: *const c_char, subscription: *const c_char, position: u64) -> i32;
    pub fn shmq_stream_writer_open(name: *const c_char, options: *const shmq_stream_writer_options, out: *mut *mut shmq_stream_writer) -> i32;
    pub fn shmq_stream_writer_config(w: *const shmq_stream_writer) -> *const shmq_stream_config;
    pub fn shmq_stream_send(w: *mut shmq_stream_writer, data: *const c_void, size: usize, timeout_ns: i64) -> i32;
    pub fn shmq_stream_send_tagged(w: *mut shmq_stream_writer, data: *const c_void, size: usize, tag: u64, timeout_ns: i64) -> i32;
    pub fn shmq_stream_send_batch(w: *mut shmq_stream_writer, items: *mut shmq_item, count: usize, sent: *mut usize, timeout_ns: i64) -> i32;
    pub fn shmq_stream_reserve(w: *mut shmq_stream_writer, size: usize, buffer: *mut shmq_buffer, timeout_ns: i64) -> i32;
    pub fn shmq_stream_commit(w: *mut shmq_stream_writer, buffer: *mut shmq_buffer) -> i32;
    pub fn shmq_stream_unreserve(w: *mut shmq_stream_writer, buffer: *const shmq_buffer) -> i32;
    pub fn shmq_stream_flush(w: *mut shmq_stream_writer, timeout_ns: i64) -> i32;
    pub fn shmq_stream_writer_complete(w: *mut shmq_stream_writer, error: *const c_char) -> i32;
    pub fn shmq_stream_writer_close(w: *mut shmq_stream_writer);
    pub fn shmq_stream_reader_open(name: *const c_char, subscription: *const c_char, options: *const shmq_stream_reader_options, out: *mut *mut shmq_stream_reader) -> i32;
    pub fn shmq_stream_reader_config(r: *const shmq_stream_reader) -> *const shmq_stream_config;
    pub fn shmq_stream_recv(r: *mut shmq_stream_reader, msg: *mut shmq_msg, timeout_ns: i64) -> i32;
    pub fn shmq_stream_recv_batch(r: *mut shmq_stream_reader, msgs: *mut shmq_msg, max: usize, count: *mut usize, timeout_ns: i64) -> i32;
    pub fn shmq_stream_missed(r: *const shmq_stream_reader) -> u64;
    pub fn shmq_stream_ack(r: *mut shmq_stream_reader, msg: *const shmq_msg) -> i32;
    pub fn shmq_stream_reader_seek(r: *mut shmq_stream_reader, position: u64) -> i32;
    pub fn shmq_stream_reader_close(r: *mut shmq_stream_reader);
    pub fn shmq_stream_select(cases: *const shmq_stream_case, count: usize, ready: *mut usize, cancel: *mut shmq_cancel, timeout_ns: i64) -> i32;
    pub fn shmq_stream_reader_fd(r: *mut shmq_stream_reader, fd: *mut i32) -> i32;
    pub fn shmq_stream_writer_fd(w: *mut shmq_stream_writer, fd: *mut i32) -> i32;
    pub fn shmq_stream_stat(name: *const c_char, flags: u32, out: *mut *mut shmq_stream_status) -> i32;
    pub fn shmq_stream_status_free(status: *mut shmq_stream_status);
    pub fn shmq_save(name: *const c_char, fd: i32, options: *const shmq_save_options) -> i32;
    pub fn shmq_stream_save(name: *const c_char, fd: i32, options: *const shmq_save_options) -> i32;
    pub fn shmq_restore(name: *const c_char, fd: i32, options: *const shmq_restore_options) -> i32;
    pub fn shmq_topic_create(name: *const c_char, config: *const shmq_topic_config) -> i32;
    pub fn shmq_topic_remove(name: *const c_char, flags: u32) -> i32;
    pub fn shmq_topic_list(visit: Option<unsafe extern "C" fn(*mut c_void, *const c_char) -> i32>, context: *mut c_void) -> i32;
    pub fn shmq_topic_open(name: *const c_char, options: *const shmq_topic_options, out: *mut *mut shmq_topic) -> i32;
    pub fn shmq_topic_complete(t: *mut shmq_topic, error: *const c_char) -> i32;
    pub fn shmq_topic_close(t: *mut shmq_topic);
    pub fn shmq_subscribe(t: *mut shmq_topic, channel: *const c_char, options: *const shmq_subscribe_options) -> i32;
    pub fn shmq_unsubscribe(t: *mut shmq_topic, channel: *const c_char) -> i32;
    pub fn shmq_publish(t: *mut shmq_topic, data: *const c_void, size: usize, report: *mut shmq_publish_report, timeout_ns: i64) -> i32;
    pub fn shmq_publish_tagged(t: *mut shmq_topic, data: *const c_void, size: usize, tag: u64, report: *mut shmq_publish_report, timeout_ns: i64) -> i32;
    pub fn shmq_publish_rest(t: *mut shmq_topic, data: *const c_void, size: usize, report: *mut shmq_publish_report, timeout_ns: i64) -> i32;
    pub fn shmq_topic_stat(name: *const c_char, flags: u32, out: *mut *mut shmq_topic_status) -> i32;
    pub fn shmq_topic_status_free(status: *mut shmq_topic_status);
    pub fn shmq_client_options_init(out: *mut shmq_client_options, size: usize) -> i32;
    pub fn shmq_limiter_config_init(out: *mut shmq_limiter_config, size: usize) -> i32;
    pub fn shmq_limiter_options_init(out: *mut shmq_limiter_options, size: usize) -> i32;
    pub fn shmq_stage_init(out: *mut shmq_stage, size: usize) -> i32;
    pub fn shmq_pipeline_report_init(out: *mut shmq_pipeline_report, size: usize) -> i32;
    pub fn shmq_pipeline_options_init(out: *mut shmq_pipeline_options, size: usize) -> i32;
    pub fn shmq_save_options_init(out: *mut shmq_save_options, size: usize) -> i32;
    pub fn shmq_restore_options_init(out: *mut shmq_restore_options, size: usize) -> i32;
    pub fn shmq_config_init(out: *mut shmq_config, size: usize) -> i32;
    pub fn shmq_writer_options_init(out: *mut shmq_writer_options, size: usize) -> i32;
    pub fn shmq_send_options_init(out: *mut shmq_send_options, size: usize) -> i32;
    pub fn shmq_reader_options_init(out: *mut shmq_reader_options, size: usize) -> i32;
    pub fn shmq_peek_options_init(out: *mut shmq_peek_options, size: usize) -> i32;
    pub fn shmq_drain_options_init(out: *mut shmq_drain_options, size: usize) -> i32;
    pub fn shmq_drain_report_init(out: *mut shmq_drain_report, size: usize) -> i32;
    pub fn shmq_stream_config_init(out: *mut shmq_stream_config, size: usize) -> i32;
    pub fn shmq_stream_subscribe_options_init(out: *mut shmq_stream_subscribe_options, size: usize) -> i32;
    pub fn shmq_stream_writer_options_init(out: *mut shmq_stream_writer_options, size: usize) -> i32;
    pub fn shmq_stream_reader_options_init(out: *mut shmq_stream_reader_options, size: usize) -> i32;
    pub fn shmq_topic_config_init(out: *mut shmq_topic_config, size: usize) -> i32;
    pub fn shmq_topic_options_init(out: *mut shmq_topic_options, size: usize) -> i32;
    pub fn shmq_subscribe_options_init(out: *mut shmq_subscribe_options, size: usize) -> i32;
    pub fn shmq_publish_report_init(out: *mut shmq_publish_report, size: usize) -> i32;
}
