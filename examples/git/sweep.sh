#!/bin/sh
# sweep.sh CONFIG makes a second commit in a repository with that setting.
# After a cut the repository may have one commit or two, but must be sound.
config=$1
shift
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null
exec churn sweep "${FILESYSTEMS:-ext4,xfs,btrfs}" "$@" \
	--setup 'git init -q -b main --template= && git config user.name churn && git config user.email churn@example.org &&
		git config '"$config"' && echo one > file && git add file && git commit -qm one' \
	--run 'echo two > file && git add file && git commit -qm two' \
	--verify 'git fsck'
