//! Forwards each message of one channel to another, exactly once, with " rust" added to it.
use shmq::{Reader, Writer};

fn relay(input: &Reader, output: &Writer) -> shmq::Result<()> {
    while let Some(message) = input.recv()? {
        let result = [message.data(), b" rust"].concat();
        message.forward(output, result)?;
    }
    output.complete()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let names: Vec<String> = std::env::args().skip(1).collect();
    let [input, output] = &names[..] else { return Err("usage: relay INPUT OUTPUT".into()) };
    let (input, output) = (Reader::open(input)?, Writer::open(output)?);
    // A writer that is merely dropped counts as one that has finished.
    Ok(relay(&input, &output).inspect_err(|_| output.abandon())?)
}
