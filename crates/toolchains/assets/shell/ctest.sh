# shellcheck shell=bash disable=SC2154
# Part of shim.sh. CTest writes JUnit XML, since version 3.21.

# Whether these arguments make CTest run tests, and leave its report to us.
can_record() {
    local word
    for word; do
        case $word in
        -N | --show-only* | --list-presets* | --print-labels | --version | -h | --help*) return 1 ;;
        -S | -SP | --script* | --build-and-test | --output-junit* | --) return 1 ;;
        esac
    done
    [[ $(ctest --help) == *--output-junit* ]]
}

if [[ -n $CONSORT_TEST_RECORD ]]; then
    hide_hooks
    if can_record "$@"; then
        start_run ctest
        arguments=()
        for word; do
            [[ $word == --stop-on-failure ]] && keeps_going || arguments+=("$word")
        done
        if [[ -s $folder/only-names ]]; then
            names=$(sort -u "$folder/only-names" | sed 's/[][().*+?^$|\\]/\\&/g' | tr '\n' '|')
            # CTest's regular expressions have a limited size.
            ((${#names} > 4000)) || arguments+=(--no-tests=ignore -R "^(${names%|})\$")
        fi
        ctest "${arguments[@]}" --output-junit "$run/junit.xml"
        finish $?
    fi
fi
