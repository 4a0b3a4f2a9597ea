#!/bin/sh
# sweep.sh LEVEL commits three rows with that "synchronous" level, in SQLite's
# default rollback journal, and prints the number of each once it is committed.
# After a cut the database must be sound, and hold every row that was printed.
level=$1
shift
exec churn sweep "${FILESYSTEMS:-ext4,xfs,btrfs}" "$@" \
	--setup 'sqlite3 db "create table t(id integer primary key, body); create index i on t(body)"' \
	--run 'for id in 1 2 3; do
		sqlite3 db "pragma synchronous='"$level"'; insert into t values($id, randomblob(6000)); select $id" || exit
	done' \
	--verify 'want="ok $(wc -l < "$CHURN_ACKED")"
	got=$(sqlite3 db "pragma integrity_check; select count(*) from t where id in ($(paste -sd, "$CHURN_ACKED"))" | paste -sd" ")
	echo "got: $got; want: $want"
	test "$got" = "$want"'
