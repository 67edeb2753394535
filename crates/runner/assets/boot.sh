# shellcheck shell=sh disable=SC2154
# Finds or receives consort, and starts its server. The lead sets $version and $name, and wraps all this in braces, so
# that the shell has read to its end before anything else arrives on standard input.
say() { printf '\nconsort-runner %s\n' "$*"; }
is_consort() { [ "$("$1" --version 2>/dev/null </dev/null)" = "consort $version" ]; }

for tool in bash git; do
    command -v $tool >/dev/null || { say "lacks $tool"; exit 1; }
done
folder=${CONSORT_RUNNER_FOLDER:-${XDG_CACHE_HOME:-$HOME/.cache}/consort-runner}
if ! (umask 077 && mkdir -p "$folder") 2>/dev/null || [ ! -w "$folder" ]; then
    folder=$(mktemp -d) || exit
fi

program=$folder/$name
if is_consort consort; then
    program=consort
elif ! is_consort "$program"; then
    say "needs $(uname -sm)"
    read -r size || exit
    draft=$folder/draft-$$
    trap 'rm -f "$draft"' EXIT
    # Some shells read ahead, so the bytes come only now.
    say "listens"
    head -c "$size" >"$draft" && chmod 700 "$draft" || exit
    is_consort "$draft" || { "$draft" --version >&2 </dev/null; say "refuses"; exit 1; }
    for old in "$folder"/consort-*; do
        [ "$old" = "$program" ] || rm -f "$old"
    done
    mv -f "$draft" "$program" || exit
fi
say "serves"
exec "$program" serve-runner --folder "$folder"
