#!/usr/bin/env bash
# usage: check.sh ORDERINGS WEAKENED. ThreadSanitizer must pass the first, and catch the second.
set -euo pipefail

# It cannot start in as random an address space as some kernels give. Not all containers allow this.
fixed=(setarch --addr-no-randomize)
"${fixed[@]}" true 2>/dev/null || fixed=()

"${fixed[@]}" "$1"

report=$(SHMQ_TEST_FILTER=one_to_one "${fixed[@]}" "$2" 2>&1) || true
if [[ $report != *"ThreadSanitizer: data race"* ]]; then
    echo "$report"
    echo "FAILED: with relaxed stores for release stores, no race was seen"
    exit 1
fi
echo "caught: relaxed stores for release stores"
