#!/bin/bash
# Usage: generate_saved.sh BIN FOLDER. Makes the saved files for a new version of that format.
set -euo pipefail
PATH=$1:$1/tests:$PATH
SHMQ_DIR=$(mktemp -d)
export SHMQ_DIR
trap 'rm -r "$SHMQ_DIR"' EXIT

shmq-create jobs --capacity 9 --max-size 4k --memory 64k --spare-slots 6 --max-delayed 3 \
    --max-participants 5 --max-deliveries 7 --lease 2h --retry-delay 1s..1m --writers 99
shmq-send jobs acked
shmq-recv jobs --count 1 >/dev/null
shmq-send jobs drained
shmq-drain jobs --all
shmq-send jobs poison
holder jobs dead-letter 'no good' </dev/null
shmq-send jobs released
holder jobs lease 1 </dev/null
shmq-send jobs --tag 18446744073709551615 '' "$(seq -s ' ' 99)"
shmq-send jobs --priority 9 --ttl 2h urgent
shmq-send jobs --delay 1h later
echo imported | shmq-send jobs --producer importer
shmq-send source --create forwarded
holder source forward-and-keep jobs </dev/null
shmq-complete jobs --error 'disk full'
shmq-save jobs >"$2/channel"

shmq-stream subscribe ticks archive --create --capacity 4 --memory 4k --max-size 1k \
    --max-subscriptions 3 --max-participants 5 --single-writer
shmq-stream subscribe ticks screen --slow skip
shmq-stream send ticks 1 2 3 4
shmq-stream recv ticks archive --count 4 >/dev/null
shmq-stream send ticks 5 6 --complete
shmq-stream recv ticks screen --count 1 >/dev/null
shmq-save ticks >"$2/stream"
