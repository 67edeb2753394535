# shellcheck shell=bash disable=SC2154
# Part of shim.sh. Meson writes JUnit XML beside its other logs.

# Whether these arguments make Meson run tests, and leave its logs to us.
can_record() {
    local word
    [[ ${1:-} == test ]] || return
    for word; do
        case $word in
        --list | -h | --help | --gdb | -i | --interactive | --logbase* | --) return 1 ;;
        esac
    done
}

if [[ -n $CONSORT_TEST_RECORD ]] && can_record "$@"; then
    hide_hooks
    start_run meson
    meson "$@" --logbase "$run/log"
    status=$?
    # The name of a test setup or a wrapper becomes part of the file's.
    for report in "$run"/log*.junit.xml; do
        [[ ! -e $report ]] || mv "$report" "$run/junit.xml"
    done
    finish $status
fi
# It stores the paths of the programs that it finds, and the shims will not last.
remove_entries PATH "$folder"
