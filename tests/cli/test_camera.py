"""The example that docs/streams.md points to."""
import os
import re
import signal

FRAMES, ROWS, ROW_BYTES = 20, 1080, 1920 * 3


def example(program):
    return os.path.join(os.environ["SHMQ_BIN"], "examples", program)


def test_the_recorder_gets_every_frame_through_kills_and_the_preview_the_latest(
        spawn, run, name, tmp_path):
    camera, video = example("camera"), tmp_path / "video"
    preview, frozen = spawn(camera, "preview", name), spawn(camera, "preview", name)
    capture = spawn(camera, "capture", name, FRAMES)
    assert frozen.stdout.readline().startswith(b"frame ")
    frozen.send_signal(signal.SIGSTOP)
    for _ in range(8):
        recorder = spawn(camera, "record", name, video)
        for _ in range(2):
            recorder.stdout.readline()  # it is now saving that frame
        recorder.kill()
        recorder.wait()
    run(camera, "record", name, video)
    assert capture.wait(60) == 0

    with video.open("rb") as file:
        for frame in range(FRAMES):
            for row in range(ROWS):
                assert file.read(ROW_BYTES) == bytes([(frame + row) % 256]) * ROW_BYTES
        assert file.read() == b""
    video.unlink()

    frozen.send_signal(signal.SIGCONT)
    for child in preview, frozen:
        said = child.stdout.read().decode()
        seen = [tuple(map(int, re.findall(r"\d+", line))) for line in said.splitlines()]
        assert child.wait(60) == 0 and seen[-1][0] == FRAMES
        assert all((top, bottom) == (n - 1, (n + ROWS - 2) % 256) for n, top, bottom, _ in seen)
        assert all(n == before[0] + 1 + skipped
                   for before, (n, _, _, skipped) in zip(seen, seen[1:]))
