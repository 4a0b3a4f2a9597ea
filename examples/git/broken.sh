#!/bin/sh
# By default git syncs neither loose objects, nor references, nor the index.
exec "$(dirname "$0")/sweep.sh" "core.fsync default" "$@"
