#!/usr/bin/env bash
# Both libraries export what the public headers declare, and nothing else.
# usage: exports.sh INCLUDE_DIR SHARED_LIBRARY STATIC_LIBRARY
set -euo pipefail

declared=$(grep -rhoP '^[a-z].*?\K\bshmq_\w+(?=\()' --include='*.h' "$1" | sort -u)

exported() {
    nm --extern-only --defined-only "$@" |
        awk 'NF == 3 && $2 != "A" && $3 !~ /^__(odr_asan|x86\.get_pc)/ { sub(/@.*/, "", $3); print $3 }' |
        sort -u
}

diff -u --label declared --label "$2" <(echo "$declared") <(exported --dynamic "$2")
diff -u --label declared --label "$3" <(echo "$declared") <(exported "$3")
