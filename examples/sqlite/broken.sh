#!/bin/sh
# With synchronous=OFF, SQLite never syncs.
exec "$(dirname "$0")/sweep.sh" OFF "$@"
