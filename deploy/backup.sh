#!/bin/sh
# Write a running registry's database, keys and configuration to one tar file.
set -eu
umask 077
target=${1:?usage: backup.sh FILE}
home=${SKILLVISOR_HOME:?name the registry\'s home in SKILLVISOR_HOME}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

database=${SKILLVISOR_DATABASE:-}
if [ -z "$database" ] && [ -e "$home/database.url" ]; then
    database=$(tr -d '\r' <"$home/database.url")
fi

if [ -n "$database" ]; then
    pg_dump --format=custom --file="$work/skillvisor.dump" --dbname="$database"
else
    # Copying the file would miss what is still in its write-ahead log.
    sqlite3 -readonly "$home/skillvisor.db" "VACUUM INTO '$work/skillvisor.db'"
fi
# The store and the search index are made again from the database.
for name in keys config.toml policy.cedar policy.d; do
    [ ! -e "$home/$name" ] || cp -RL "$home/$name" "$work/"
done
tar -C "$work" -cf "$target.partial" .
mv "$target.partial" "$target"
