# shellcheck shell=bash disable=SC2154
# Part of shim.sh. `go test` reports in JSON, where results are marked so that no line that a test prints looks like one.

go_test() {
    local flags=() arguments=() names
    start_run 'go test'
    keeps_going && flags+=(-failfast=false)
    if [[ -s $folder/only-names ]]; then
        names=$(cut -d / -f 1 "$folder/only-names" | grep -E '^(Test|Example|Fuzz)[^][ .()|*+?{}^$\\]*$' | tr '\n' '|')
        flags+=("-run=^($names)\$")
    fi
    # Of two flags the later wins, and all that follows -args is the tests' own.
    while (($#)) && [[ $1 != -args && $1 != --args && $1 != -- ]]; do
        arguments+=("$1")
        shift
    done
    go "${before[@]}" test "${arguments[@]}" -json "${flags[@]}" "$@" | tee "$run/output" | show "${arguments[@]}"
    finish "${PIPESTATUS[0]}"
}

# Turns the JSON back into text, unless the user asked for it.
show() {
    if contains -json "$@" || contains --json "$@"; then
        cat
    else
        sed -e '/^{"/{' -e '/"Output":"/!d' -e 's/.*"Output":"//; s/\\n"[,}].*//; s/\\t/    /g; s/\\"/"/g' -e '}'
    fi
}

before=()
if [[ $1 == -C ]]; then
    before=("$1" "$2")
    shift 2
fi
if [[ -n $CONSORT_TEST_RECORD && $1 == test ]]; then
    hide_hooks
    contains -c "$@" || contains -n "$@" || [[ " $*" == *' -list'* ]] || go_test "${@:2}"
fi
set -- "${before[@]}" "$@"
