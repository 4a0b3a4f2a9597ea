#!/bin/sh
# Write a temporary file and rename it over the old one. The rename is atomic,
# but nothing makes the data land before it, or makes it land at all.
exec churn sweep "${FILESYSTEMS:-ext4,xfs,btrfs}" "$@" \
	--setup 'echo old > cfg' \
	--run 'echo new > tmp && mv tmp cfg'
