#!/usr/bin/env bash
# Stands in for the program that it is named after, from FOLDER/bin/NAME/NAME or FOLDER/cargo/NAME/NAME.
program=${0##*/}
folder=${0%/*/*/*}

# Removes the entries that match a pattern from a variable such as PATH.
remove_entries() {
    local rest=${!1}: kept='' entry
    while [[ -n $rest ]]; do
        entry=${rest%%:*}
        rest=${rest#*:}
        [[ $entry/ == "$2"/* ]] || kept+=:$entry
    done
    if [[ -n ${kept#:} ]]; then export "$1=${kept#:}"; else unset "$1"; fi
}

# Gives tests, and the programs that they start, the user's own environment.
hide_hooks() {
    remove_entries PATH "$folder"
    remove_entries PYTHONPATH "$folder"
    NODE_OPTIONS=${NODE_OPTIONS/"$CONSORT_NODE_OPTION"/}
    NODE_OPTIONS=${NODE_OPTIONS# }
    [[ -n $NODE_OPTIONS ]] || unset NODE_OPTIONS
    unset CONSORT_TEST_RECORD CONSORT_NODE_OPTION
}

# Starts a run of the named runner, whose files go in the folder $run.
start_run() {
    run=$(mktemp -d "$folder/runs/XXXXXXXX") || exit
    pwd -P >"$run/directory"
    echo "{\"run\":\"${run##*/}\",\"event\":\"start\",\"runner\":\"$1\"}" >>"$folder/events.jsonl"
}

end_run() {
    echo "{\"run\":\"${run##*/}\",\"event\":\"end\",\"status\":$1}" >>"$folder/events.jsonl"
}

keeps_going() {
    [[ -e $folder/keep-going ]]
}

# Ends the run and exits. A failure that is on record need not stop the command's later steps.
finish() {
    if end_run "$1" && [[ $1 != 0 ]] && keeps_going && : >>"$folder/masked"; then
        exit 0
    fi
    exit "$1"
}

# Whether the first argument is among the others.
contains() {
    local wanted=$1 word
    shift
    for word; do
        [[ $word == "$wanted" ]] && return
    done
    return 1
}

# Version managers look along PATH for the real program too, and must not find this again.
remove_entries PATH "$folder/bin/$program"

case $program in
cargo | test-binary | rustdoc)
    # shellcheck source=cargo.sh
    source "$folder/shell/cargo.sh"
    ;;
go)
    # shellcheck source=go.sh
    source "$folder/shell/go.sh"
    ;;
ctest)
    # shellcheck source=ctest.sh
    source "$folder/shell/ctest.sh"
    ;;
meson)
    # shellcheck source=meson.sh
    source "$folder/shell/meson.sh"
    ;;
cmake)
    # It stores the paths of the programs that it finds, and the shims will not last.
    remove_entries PATH "$folder"
    ;;
*)
    # Scripts such as `PYTHONPATH=src pytest` and `NODE_OPTIONS=--experimental-vm-modules jest` drop the hooks.
    if [[ -n $CONSORT_TEST_RECORD ]]; then
        [[ :$PYTHONPATH: == *":$folder/python:"* ]] || export PYTHONPATH=$folder/python${PYTHONPATH:+:$PYTHONPATH}
        [[ $NODE_OPTIONS == *"$CONSORT_NODE_OPTION"* ]] || export NODE_OPTIONS=$CONSORT_NODE_OPTION${NODE_OPTIONS:+ $NODE_OPTIONS}
    fi
    ;;
esac
exec "$program" "$@"
