#!/usr/bin/env bash
# Count a text file's words through a channel, with a crash and a recovery on the way.
# usage: demo.sh BIN_DIR [FILE]
set -euo pipefail
export LC_ALL=C

fail() {
    echo "demo: $*" >&2
    exit 1
}

(($# == 1 || $# == 2)) || fail "usage: demo.sh BIN_DIR [FILE]"
PATH=$(realpath "$1"):$(realpath "$1/examples"):$PATH
file=${2:-/usr/share/common-licenses/GPL-3}
[[ -f $file && -r $file && -s $file ]] || fail "\"$file\" is not a readable file with text in it"

channel=demo-$$
work=$(mktemp -d)

clean_up() {
    local pid
    for pid in $(jobs -p); do
        kill -KILL "$pid" && wait "$pid"
    done 2>/dev/null || true
    shmq rm --force "$channel" 2>/dev/null || true
    rm -r "$work"
}
trap clean_up EXIT

say() {
    printf '\n# %s\n' "$*"
}

show() {
    echo "\$ $*"
    "$@"
}

# One of the channel's counts.
count() {
    shmq stat "$channel" --json | grep -oPm1 "\"$1\": *\K\d+" | sed -n 1p
}

await() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting until $*"
        sleep 0.01
    done
}

a_line_is_held() {
    (($(count leased) == 1))
}

# Anyone attached to a channel recovers a crash unasked, within a blink. To leave that to
# shmq-drain, the producer must be gone by then, so the channel is made to hold the whole file.
say "Make a channel, and send it each line of $file"
bytes=$(wc -c <"$file")
lines=$(grep -ac '' "$file")
show shmq create "$channel" --capacity "$lines" --max-size "$bytes" --memory $((2 * bytes + 64))
show producer "$channel" <"$file"

say "Start a consumer whose output is stuck, and SIGKILL it while it holds a line"
mkfifo "$work/stuck"
exec {stuck}<>"$work/stuck"
dd if=/dev/zero of="$work/stuck" oflag=nonblock status=none 2>/dev/null || true # until it is full
echo "\$ consumer $channel >stuck-pipe &"
consumer "$channel" >&"$stuck" &
victim=$!
await a_line_is_held
{ show kill -KILL "$victim" && wait "$victim"; } 2>/dev/null || true

say "The crash shows"
show shmq stat "$channel"
(($(count orphaned) == 1)) || fail "the crash does not show"

say "Recover the line that it held"
show shmq drain "$channel"
(($(count orphaned) == 0 && $(count queued) == lines)) || fail "the line was not recovered"

say "Two more consumers finish the job"
consumers=()
for n in 1 2; do
    echo "\$ consumer $channel >results.$n &"
    consumer "$channel" >"$work/results.$n" &
    consumers+=($!)
done
for pid in "${consumers[@]}"; do
    wait "$pid"
done
show shmq stat "$channel"

say "Add up their results, and compare with wc"
got=$(awk '{ words += $2; bytes += $3 } END { printf "%d %d %d", NR, words, bytes }' "$work"/results.*)
# wc's idea of a word depends on what is printable, so it is shown only spaces and letters.
words=$(tr -c '[:space:]' x <"$file" | wc -w)
printf '%-10s %s lines, %s words, %s bytes\n' wc: "$lines" "$words" "$bytes"
read -r got_lines got_words got_bytes <<<"$got"
printf '%-10s %s lines, %s words, %s bytes\n' consumers: "$got_lines" "$got_words" "$got_bytes"
[[ $got == "$lines $words $bytes" ]] || fail "the counts differ"
echo "They match: the crash lost nothing."
