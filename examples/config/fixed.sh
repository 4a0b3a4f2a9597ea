#!/bin/sh
# Sync the file before the rename, and the folder after it.
exec churn sweep "${FILESYSTEMS:-ext4,xfs,btrfs}" "$@" \
	--setup 'echo old > cfg' \
	--run 'echo new > tmp && sync tmp && mv tmp cfg && sync .'
