//! The safe interface, against the real library.
use shmq::call::{Client, ClientOptions, Server};
use shmq::ErrorKind::*;
use shmq::{
    stream, Cancel, Config, Reader, ReaderOptions, Result, SendOptions, Writer, WriterOptions,
    NOWAIT,
};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{io, process, thread};

const PATIENCE: Duration = Duration::from_secs(20);

/// An unused name. The channel or stream that gets it is unlinked at the end of the test.
struct Name(String);

impl Name {
    fn new() -> Self {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        Self(format!("test-{}-{}", process::id(), SERIAL.fetch_add(1, Ordering::Relaxed)))
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        let _ = (shmq::unlink(&self.0), stream::unlink(&self.0));
    }
}

fn channel(config: Config) -> Name {
    let name = Name::new();
    shmq::create(&name.0, &config).unwrap();
    name
}

fn ends(config: Config) -> (Name, Writer, Reader) {
    let name = channel(config);
    let (writer, reader) = (Writer::open(&name.0).unwrap(), Reader::open(&name.0).unwrap());
    (name, writer, reader)
}

fn take(reader: &Reader) -> shmq::Message<'_> {
    reader.recv_timeout(NOWAIT).unwrap().unwrap()
}

/// What the reader has for now, acked.
fn take_all(reader: &Reader) -> Vec<String> {
    let mut all = Vec::new();
    while let Ok(Some(message)) = reader.recv_timeout(NOWAIT) {
        all.push(message.text().unwrap().to_owned());
        message.ack().unwrap();
    }
    all
}

fn panic_holding<T>(thing: T) {
    let result = catch_unwind(AssertUnwindSafe(|| {
        let _held = thing;
        panic!("on purpose");
    }));
    assert!(result.is_err());
}

#[test]
fn the_end_a_timeout_and_a_failure_differ() -> Result<()> {
    let (_name, writer, reader) = ends(Config::default());
    assert_eq!(reader.recv_timeout(Duration::from_millis(1)).unwrap_err().kind(), TimedOut);
    writer.send("")?;
    writer.complete()?;
    assert_eq!(take_all(&reader), [""]);
    assert!(reader.recv()?.is_none() && reader.recv_batch(2, NOWAIT)?.is_empty());
    assert_eq!(writer.send("late").unwrap_err().kind(), Closed);

    let (_name, writer, reader) = ends(Config::default());
    writer.complete_with_error("no\0disk\x1b[2J")?;
    let error = reader.recv().unwrap_err();
    assert_eq!(error.kind(), Failed);
    assert!(error.to_string().ends_with(r"no\0disk\u{1b}[2J"), "{error}");
    Ok(())
}

#[test]
fn an_error_names_its_cause() {
    let name = Name::new();
    let error = Reader::open(&name.0).unwrap_err();
    assert!(error.to_string().contains(&name.0));
    assert_eq!(io::Error::from(error).kind(), io::ErrorKind::NotFound);
    assert_eq!(Writer::open("a\0b").unwrap_err().kind(), Invalid);
}

#[test]
fn a_drop_hands_back_and_a_panic_counts_as_a_failure() -> Result<()> {
    let (_name, writer, reader) = ends(Config { max_deliveries: 2, ..Default::default() });
    writer.send("poison")?;
    for delivery in 1..5 {
        let message = take(&reader);
        assert_eq!((message.deliveries(), message.attempt()), (delivery, 1));
    }
    panic_holding(take(&reader));
    assert_eq!(take(&reader).attempt(), 2);
    panic_holding(take(&reader));
    assert!(take_all(&reader).is_empty());
    Ok(())
}

#[test]
fn a_panic_makes_no_dead_letter_of_a_message_in_a_batch() -> Result<()> {
    let (_name, writer, reader) = ends(Config { max_deliveries: 1, ..Default::default() });
    writer.send_batch(&mut &["poison", "sound"][..], NOWAIT)?;
    panic_holding(reader.recv_batch(2, NOWAIT)?);
    panic_holding(take(&reader));
    assert_eq!(take_all(&reader), ["sound"]);
    Ok(())
}

#[test]
fn each_way_of_settling_has_its_effect() -> Result<()> {
    let (_name, writer, reader) = ends(Config::default());
    writer.send_batch(&mut &["ack", "nack", "later", "dead", "release"][..], NOWAIT)?;
    for message in reader.recv_batch(9, NOWAIT)? {
        message.renew()?;
        match message.data() {
            b"ack" => message.ack()?,
            b"nack" => message.nack("again")?,
            b"later" => message.nack_after(Duration::MAX, "not now")?,
            b"dead" => message.dead_letter("never")?,
            _ => message.release()?,
        }
    }
    assert_eq!(take_all(&reader), ["nack", "release"]);
    assert_eq!(writer.flush(NOWAIT).unwrap_err().kind(), TimedOut);
    Ok(())
}

#[test]
fn a_writer_that_panics_or_is_abandoned_has_not_finished() -> Result<()> {
    let (name, writer, reader) = ends(Config { writers: 1, ..Default::default() });
    panic_holding(Writer::open(&name.0)?);
    Writer::open(&name.0)?.abandon();
    assert_eq!(reader.recv_timeout(NOWAIT).unwrap_err().kind(), TimedOut);
    drop(writer);
    assert!(reader.recv_timeout(NOWAIT)?.is_none());
    Ok(())
}

#[test]
fn a_batch_that_fails_leaves_what_was_not_sent() {
    let (_name, writer, reader) = ends(Config { capacity: 2, ..Default::default() });
    let mut left = &["a", "b", "c"][..];
    assert_eq!(writer.send_batch(&mut left, NOWAIT).unwrap_err().kind(), TimedOut);
    assert_eq!(left, ["c"]);
    assert_eq!(take_all(&reader), ["a", "b"]);
}

#[test]
fn a_reservation_is_sent_only_by_its_commit() -> Result<()> {
    let (_name, writer, reader) =
        ends(Config { max_size: 4096, memory: 4096, ..Default::default() });
    drop(writer.reserve(4096, NOWAIT)?);
    let mut room = writer.reserve(4096, NOWAIT)?;
    room.data_mut().fill(b'x');
    room.truncate(2);
    room.truncate(9999);
    room.set_tag(7);
    let id = room.commit(NOWAIT)?;
    let message = take(&reader);
    assert_eq!((message.data(), message.tag(), message.id()), (&b"xx"[..], 7, id));
    Ok(())
}

#[test]
fn forwarding_sends_and_acks_or_hands_the_input_back() -> Result<()> {
    let (_input, source, input) = ends(Config::default());
    let (_output, output, results) =
        ends(Config { capacity: 1, max_size: 256, ..Default::default() });
    source.send_batch(&mut &["1", "2", "3"][..], NOWAIT)?;
    take(&input).forward(&output, "one")?;
    assert_eq!(take(&input).forward_timeout(&output, "", NOWAIT).unwrap_err().kind(), TimedOut);
    assert_eq!((take(&input).attempt(), take_all(&results)), (1, vec!["one".into()]));
    assert_eq!(take(&input).forward(&output, [0; 257]).unwrap_err().kind(), TooBig);
    assert_eq!(take(&input).attempt(), 2);
    take(&input).forward_batch(&output, &["a", "b"], NOWAIT)?;
    assert_eq!(take_all(&results), ["a", "b"]);

    let (message, mut room) = (take(&input), output.reserve(1, NOWAIT)?);
    room.data_mut().copy_from_slice(message.data());
    message.forward_reserved(room, NOWAIT)?;
    assert_eq!(take_all(&results), ["3"]);
    source.flush(NOWAIT)
}

#[test]
fn options_reach_the_library() -> Result<()> {
    let name = Name::new();
    let options = WriterOptions {
        create: Some(Config::default()),
        producer: Some("importer"),
        ..Default::default()
    };
    Writer::open_with(&name.0, &options)?.send("plain")?;
    let urgent = SendOptions { priority: 9, ..Default::default() };
    Writer::open_with(&name.0, &options)?.send_with("urgent", &urgent, NOWAIT)?;
    assert_eq!(Writer::open_with(&name.0, &options)?.sequence(), 2);

    let token = Cancel::new()?;
    let options = ReaderOptions { cancel: Some(&token), ..Default::default() };
    let reader = Reader::open_with(&name.0, &options)?;
    assert_eq!(take_all(&reader), ["urgent", "plain"]);
    assert!(reader.fd()?.try_clone_to_owned().is_ok());
    let waiting = thread::spawn(move || reader.recv_timeout(PATIENCE).unwrap_err().kind());
    token.fire();
    drop(token);
    assert_eq!(waiting.join().unwrap(), Canceled);
    Ok(())
}

#[test]
fn a_subscription_resumes_after_its_last_ack() -> Result<()> {
    let name = Name::new();
    stream::create(&name.0, &Default::default())?;
    stream::subscribe(&name.0, "log", &Default::default())?;
    let subscribe =
        Some(stream::SubscribeOptions { slow: stream::Slow::Latest, ..Default::default() });
    let options = stream::ReaderOptions { subscribe, ..Default::default() };
    let mut latest = stream::Reader::open_with(&name.0, None, &options)?;

    let mut writer = stream::Writer::open(&name.0)?;
    writer.send_tagged("a", 5, NOWAIT)?;
    writer.send_batch(&mut &["b", "c"][..], NOWAIT)?;
    drop(writer.reserve(8, NOWAIT)?);
    let mut room = writer.reserve(1, NOWAIT)?;
    room.data_mut()[0] = b'd';
    assert_eq!(room.commit()?, 4);
    writer.complete()?;
    let newest = latest.recv()?.unwrap();
    assert_eq!((newest.text(), newest.missed()), (Ok("d"), 3));

    let mut reader = stream::Reader::open(&name.0, Some("log"))?;
    let batch = reader.recv_batch(2, NOWAIT)?.unwrap();
    assert_eq!((batch[0].tag(), batch[1].text()), (5, Ok("b")));
    batch.ack()?;
    assert_eq!(reader.recv()?.unwrap().text(), Ok("c"));
    drop(reader);

    let mut reader = stream::Reader::open(&name.0, Some("log"))?;
    assert_eq!(reader.recv()?.unwrap().text(), Ok("c"));
    reader.recv()?.unwrap().ack()?;
    assert!(reader.recv_batch(2, NOWAIT)?.is_none());
    writer.flush(NOWAIT)?;
    reader.seek(stream::OLDEST)?;
    assert_eq!(reader.recv()?.unwrap().id(), 1);
    assert_eq!(stream::unsubscribe(&name.0, "log").unwrap_err().kind(), Busy);
    Ok(())
}

#[test]
fn each_call_ends_with_its_reply_or_the_reason_why_not() -> Result<()> {
    let name = channel(Config { max_deliveries: 1, ..Default::default() });
    let options = ClientOptions { max_reply_size: 256, ..Default::default() };
    let (mut client, server) = (Client::open_with(&name.0, &options)?, Server::open(&name.0)?);
    let request = || server.recv_timeout(NOWAIT).unwrap().unwrap();

    let unwanted = client.start("unwanted", 0, PATIENCE)?;
    client.abandon(unwanted)?;
    let id = client.start("question", 3, PATIENCE)?;
    assert!(request().wanted() && request().text() == Ok("question"));
    request().reply("answer")?;
    let outcome = client.next(PATIENCE)?.unwrap();
    assert_eq!((outcome.id, outcome.tag, outcome.reply?), (id, 3, &b"answer"[..]));

    let mut failure = |serve: &dyn Fn()| {
        client.start("", 0, PATIENCE).unwrap();
        serve();
        client.next(PATIENCE).unwrap().unwrap().reply.unwrap_err()
    };
    assert_eq!(failure(&|| request().reply_error("empty").unwrap()).to_string(), "empty");
    assert!(failure(&|| panic_holding(request())).to_string().contains("panicked"));
    assert_eq!(failure(&|| assert!(request().reply([0; 300]).is_err())).kind(), TooBig);
    assert!(client.next(PATIENCE)?.is_none());
    assert_eq!(client.call("", Duration::from_millis(1)).unwrap_err().kind(), TimedOut);
    Ok(())
}
