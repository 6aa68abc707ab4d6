#!/usr/bin/env bash
# usage: check.sh MODEL. Check MODEL.pml exhaustively at several sizes, then see
# that Spin finds each planted bug.
# SHMQ_SOAK=1 adds larger sizes.
set -euo pipefail

if ! command -v spin >/dev/null; then
    echo "spin is not installed"
    exit 77
fi
model=$1
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# search SIZES: leave Spin's report in pan.log, and print its count of errors.
search() {
    local sizes defines=() i
    read -ra sizes <<<"$1"
    for i in "${!names[@]}"; do
        defines+=("-D${names[i]}=${sizes[i]}")
    done
    spin "${defines[@]}" -a "$model.pml" >&2
    cc -w -DSAFETY -DNOFAIR -DCOLLAPSE -DMEMLIM=8000 -o pan pan.c
    ./pan -E -n -b -w24 >pan.log
    sed -n 's/.*errors: //p' pan.log
}

fail() {
    cat pan.log
    echo "FAILED: $1"
    exit 1
}

holds() {
    cp "$here"/*.pml .
    if [[ $(search "$1") != 0 ]] || grep -q 'not completed' pan.log; then
        fail "sizes $1"
    fi
    echo "sizes $1: no error in $(awk '/states, stored/ { print $1 }' pan.log) states"
}

# caught SIZES SED_SCRIPT DESCRIPTION
caught() {
    cp "$here"/*.pml .
    sed -i "$2" ./*.pml
    if [[ $(search "$1") == 0 ]] || ! grep -q 'assertion violated' pan.log; then
        fail "not caught: $3"
    fi
    echo "caught: $3"
}

check_channel() {
    names=(WRITERS READERS OPERATORS MESSAGES CAPACITY SLOTS CRASHES)
    echo "sizes: ${names[*],,}"
    holds "1 2 0 2 2 2 2"
    holds "2 1 0 2 1 2 2"
    holds "1 1 1 2 1 1 2"
    if [[ ${SHMQ_SOAK-0} != 0 ]]; then
        holds "1 2 0 3 2 2 0"
        holds "2 1 0 3 2 2 1"
        holds "1 2 1 1 1 1 1"
    fi

    caught "1 2 0 2 2 2 0" 's/pass_on(); //' "a woken reader does not pass the wake-up on"
    caught "1 1 0 1 1 1 0" 's/!= cond -> arm(cond)/&; sleep(cond)/' "no attempt between arming and sleeping"
    caught "1 1 0 1 1 1 0" 's/seen = seen && !ANYTHING_QUEUED/seen = completed/' "completion is read after the queue"
    caught "1 1 0 1 1 1 1" 's/owed_slice\[each\] = !ended\[each\]/skip/' "sleeps are not in slices"
    caught "2 1 0 2 1 2 1" 's/STEP(count_last_commit());//' "repair does not count the last commit"
    caught "1 2 0 1 1 1 1" 's/ && !ANYTHING_LEASED;/;/' "the end does not wait for leases"
    caught "1 2 1 2 1 1 0" 's/ && !PINNED(s)//' "a revoked slot is reused while it is still read"
    caught "1 2 1 1 1 1 0" 's/word\[s\] == receipt/MARK(MY_ROW, s)/' "a stale ack frees the slot"
}

check_stream() {
    names=(MESSAGES CAPACITY POLICY DURABLE SEEKS COMPLETES CRASHES)
    echo "sizes: ${names[*],,}"
    holds "4 2 0 1 1 0 2"
    holds "3 1 0 0 0 1 1"
    holds "3 2 1 1 0 1 1"
    if [[ ${SHMQ_SOAK-0} != 0 ]]; then
        holds "3 1 0 0 0 1 2"
        holds "4 1 1 1 1 1 1"
    fi

    caught "3 2 0 1 0 0 0" 's/rescan = rescan || POLICY == BLOCK;//' "a joiner does not make the writer look again"
    caught "4 2 0 1 1 0 0" 's/goto place/skip/' "a reader that seeks back does not hold its position"
    caught "3 2 1 1 0 0 0" 's/(POLICY == SKIP && oldest > id) ||//' "a copy is kept with no second look"
    caught "2 2 0 1 0 0 2" 's/STEP(head = id);/skip;/' "a writer does not catch the head up"
    caught "1 1 0 1 0 1 0" 's/|| (completed && !sealed)//' "a reader delivers a commit that came too late"
    caught "1 1 0 1 0 1 0" 's/refused = id;/admitted = id;/' "a commit that came too late succeeds"
    caught "2 1 0 1 0 0 0" 's/is_armed = 1)/&; STEP(sleeping[me] = ticket[me]); STEP(!sleeping[me])/' "no attempt between arming and sleeping"
    caught "2 1 0 0 0 0 1" 's/owed_slice\[WRITER\] = 1;//' "a writer's sleeps are not in slices"
}

check_forward() {
    names=(WORKERS RESULTS CRASHES EXPIRIES)
    echo "sizes: ${names[*],,}"
    holds "2 2 2 2"
    holds "3 1 1 2"

    caught "2 1 1 0" 's/record = (record > admitted -> 0 : record)/skip/' "a record outlasts a commit that was never made"
    caught "2 2 1 0" 's/:: promised > admitted ->/:: promised > admitted \&\& !reserved[promiser] ->/' "repair leaves half of a group"
    caught "2 1 1 0" 's/has_history = has_history || holder == me;//' "a crash leaves no history"
    caught "2 1 0 1" 's/STEP(succeeded = (succeeded && !was_revoked).*/STEP(succeeded = 1);/' "a stale holder frees the record"
}

"check_$model"
