#!/bin/sh
# A fault in a filesystem, found with a program: move a file to another folder,
# and sync that folder. After a cut, btrfs can give the file both names.
exec churn sweep "${FILESYSTEMS:-ext4,xfs,btrfs}" "$@" \
	--setup 'mkdir sub && echo data > a' \
	--run 'mv a sub/b && sync sub' \
	--verify 'ls -i a sub/b; ! test a -ef sub/b'
