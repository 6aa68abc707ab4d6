# shellcheck shell=bash
# Sourced before each example, in an empty folder: the programs and files that the manual imagines.

# program PATH COMMANDS
program() {
    printf '#!/bin/sh\n%s\n' "$2" >"$1"
    chmod +x "$1"
}

mkdir .bin
PATH=$PWD/.bin:$PATH
program .bin/produce 'seq 3'
program .bin/consume 'cat'
program .bin/convert 'true'
program fetch-page 'true'
program thumbnail 'cat'
# shellcheck disable=SC2016
program scan 'if [ "$SHMQ_OUT" ]; then shmq-send "$SHMQ_OUT" a.jpg; else echo a.jpg; fi'
ln -s "$SHMQ_BIN/examples/shout" resize
ln -s "$SHMQ_BIN/examples/shout" upload
echo 'all:' >Makefile
printf '{"user": "%s"}\n' admin guest >events.jsonl

# The Redis that stands for redis://queue.example, and that redis-cli talks to.
start_redis() {
    redis-server --port 0 --unixsocket "$PWD/redis.sock" --save '' >redis.log &
    until redis-cli ping >/dev/null 2>&1; do sleep 0.01; done
}

redis-cli() {
    command redis-cli -e -s redis.sock "$@"
}
