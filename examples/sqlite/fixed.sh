#!/bin/sh
# A commit is the deletion of the journal. FULL, the default, does not sync the
# folder after it, so the last commit can roll back. EXTRA does.
exec "$(dirname "$0")/sweep.sh" EXTRA "$@"
