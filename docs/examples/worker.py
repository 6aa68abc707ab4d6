#!/usr/bin/env python3
"""Print the SHA-256 of each message, until the channel ends. Any number of these may share it."""
import hashlib
import signal
import sys

import shmq


def main(channel: str) -> None:
    with shmq.Reader(channel) as reader:
        # On SIGTERM, finish the message in hand and take no other.
        signal.signal(signal.SIGTERM, lambda *_: reader.cancel())
        for message in reader:
            # The ack follows the output, so another worker gets the message if this one dies.
            with message:
                sys.stdout.write(f"{message.id} {hashlib.sha256(message.data).hexdigest()}\n")
                sys.stdout.flush()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: worker.py CHANNEL")
    try:
        main(sys.argv[1])
    except shmq.CanceledError:
        pass
    except shmq.Error as error:
        sys.exit(f"worker.py: {error}")
