"""python -m shmq VERB, and a wheel's shmq command: become the shmq program."""
import os
import signal
import sys


def main() -> None:
    # A wheel has the program in the package. cmake --install puts it on the PATH.
    own = os.path.join(os.path.dirname(__file__), "bin", "shmq")
    program = own if os.path.exists(own) else "shmq"
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(program, ["shmq", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f'shmq: cannot run "{program}": {error.strerror}')


if __name__ == "__main__":
    main()
