#!/bin/sh
# core.fsync came with git 2.36.
exec "$(dirname "$0")/sweep.sh" "core.fsync all" "$@"
