#!/bin/sh
# Bring back what backup.sh wrote, into an empty home and, for PostgreSQL, an empty database.
set -eu
umask 077
backup=${1:?usage: restore.sh FILE}
home=${SKILLVISOR_HOME:?name the registry\'s home in SKILLVISOR_HOME}

fail() {
    echo "restore.sh: $1" >&2
    exit 1
}

contents=$(tar -tf "$backup")
[ -z "$(ls -A "$home" 2>/dev/null)" ] || fail "$home is not empty; move it aside first."
case "$contents" in
    *skillvisor.dump*) [ -n "${SKILLVISOR_DATABASE:-}" ] || fail "this is a backup of PostgreSQL; set SKILLVISOR_DATABASE." ;;
    *) [ -z "${SKILLVISOR_DATABASE:-}" ] || fail "this is a backup of SQLite; unset SKILLVISOR_DATABASE." ;;
esac
if [ -n "${SKILLVISOR_DATABASE:-}" ]; then
    tar -xOf "$backup" ./skillvisor.dump | pg_restore --single-transaction --no-owner --dbname="$SKILLVISOR_DATABASE"
fi
mkdir -p "$home"
tar -C "$home" --exclude=./skillvisor.dump -xf "$backup"
[ -z "${SKILLVISOR_DATABASE:-}" ] || printf '%s\n' "$SKILLVISOR_DATABASE" >"$home/database.url"

PATH=$PATH:/opt/skillvisor/bin
cd "$home"
skillvisor verify
# Nodes have seen newer publications than the backup's, and would take it for a rollback.
skillvisor registry publish --all
