#!/usr/bin/env bash
# Make the fixtures of a new format: its segments, what shmq-stat says of them, and a job log.
# A released format's fixtures are never made again.
# usage: generate.sh BIN_DIR NEW_FOLDER
# A folder named stream-N gets the streams of their format N, and no job log.
set -euo pipefail

if [[ $$ != 1 ]]; then
    # With the clock turned back to the boot, the segments' times are in the past wherever they go.
    exec unshare --map-root-user --mount --pid --mount-proc --fork \
        --time --monotonic=$((1 - $(/usr/bin/python3 -c 'import time; print(int(time.monotonic()))'))) \
        "$0" "$@"
fi

PATH=$(realpath "$1"):$(realpath "$1/tests"):$PATH
mkdir "$2"
cd "$2"
mount -t tmpfs tmpfs /dev/shm

generator=format_generate
[[ ${PWD##*/} != stream-* ]] || generator=format_generate_streams
$generator
cp /dev/shm/* .
chmod 644 ./*
for file in shmq*; do # forget the boot and the clock offset, so that they open anywhere
    dd if=/dev/zero of="$file" bs=1 seek=40 count=24 conv=notrunc status=none
done
sleep 1 # for the bucket to fill
shmq-stat --json --messages >stat.json
[[ $generator == format_generate ]] || exit 0
printf '%s\n' a b b '' | shmq-run --joblog joblog --each true
