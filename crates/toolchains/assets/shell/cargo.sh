# shellcheck shell=bash disable=SC2154
# Part of shim.sh. `cargo test` is made to start each test binary, and rustdoc, through the shim too.

# Whether the user has a runner or a rustdoc of their own, which ours would displace.
has_own_tools() {
    local directory=$PWD files=("${CARGO_HOME:-$HOME/.cargo}"/config{,.toml})
    while [[ -n $directory ]]; do
        files+=("$directory"/.cargo/config{,.toml})
        directory=${directory%/*}
    done
    [[ -n $RUSTDOC$CARGO_BUILD_RUSTDOC || $(compgen -e) == *CARGO_TARGET_*_RUNNER* || $* == *--config*runner* ]] ||
        grep -qsE '^[^#]*(runner|rustdoc) *=' "${files[@]}"
}

# For a string in TOML.
escape() {
    printf '%s\n' "$1" | sed 's/[\\"]/\\&/g'
}

cargo_test() {
    local flags=(--config "target.'cfg(all())'.runner=[\"$(escape "$folder/cargo/test-binary/test-binary")\"]")
    if keeps_going && ! contains --no-fail-fast "$@"; then
        flags+=(--no-fail-fast)
    fi
    start_run cargo
    RUSTDOC=$folder/cargo/rustdoc/rustdoc CONSORT_CARGO_RUN=${run##*/} cargo "${before[@]}" test "${flags[@]}" "$@"
    finish $?
}

cargo_nextest() {
    local flags=() arguments=() filter
    start_run nextest
    printf '[profile.default.junit]\npath = "%s"\nstore-success-output = true\n' "$(escape "$run/junit.xml")" >"$run/nextest.toml"
    if keeps_going; then
        flags+=(--no-fail-fast)
        while (($#)); do
            case $1 in
            --max-fail) shift ;;
            --fail-fast | --ff | --no-fail-fast | --nff | --max-fail=*) ;;
            *) arguments+=("$1") ;;
            esac
            shift
        done
        set -- "${arguments[@]}"
    fi
    if [[ -s $folder/only-names && $* != *--no-tests* ]]; then
        filter=$(sed -nE 's/^[[:alnum:]_:#]+$/| test(=&)/p' "$folder/only-names" | tr '\n' ' ')
        flags+=(--no-tests=pass -E "none() $filter")
    fi
    cargo "${before[@]}" nextest run --tool-config-file "consort:$run/nextest.toml" "${flags[@]}" "$@"
    finish $?
}

# Starts the run of one target.
start_target() {
    start_run "$1"
    echo "$CONSORT_CARGO_RUN" >"$run/parent"
    unset CONSORT_CARGO_RUN RUSTDOC
}

test_binary() {
    local binary=$1 name names=() status
    shift
    start_target libtest
    # The first source named in rustc's list of dependencies is the target's main file.
    head -n 1 "$binary.d" >"$run/sources" 2>/dev/null
    echo "$binary" >"$run/binary"
    # A target with `harness = false` may reject libtest's flags. This is from the help text of --logfile.
    if ! LC_ALL=C grep -qF 'Write logs to the specified file' "$binary" || contains --list "$@" || [[ $* == *--logfile* ]]; then
        : >"$run/custom"
        "$binary" "$@" >"$run/output" 2>&1
        status=$?
    else
        "$binary" --list "$@" >"$run/list"
        if [[ -s $folder/only-names ]]; then
            while IFS= read -r name; do
                names+=("$name")
            done < <(sed -n 's/: test$//p' "$run/list" | grep -Fx -f "$folder/only-names")
            contains --exact "$@" || set -- --exact "$@"
            # The empty name matches no test, where no name at all would match every test.
            set -- "" "${names[@]}" "$@"
            "$binary" --list "$@" >"$run/list"
        fi
        # Tests can print anything, so results are read from the log. Messages are read from the output.
        "$binary" --logfile "$run/log" "$@" >"$run/output" 2>"$run/errors"
        status=$?
        grep -v '^warning: .--logfile. is deprecated' "$run/errors" >&2
    fi
    cat "$run/output"
    end_run "$status"
    exit "$status"
}

doctests() {
    local arguments=() status
    if [[ -s $folder/only-names ]] && ! grep -q '^doctest' "$folder/only-names"; then
        exit 0
    fi
    while (($#)); do
        case $1=$2 in
        --test-runtool=* | --runtool=* | --test-args=--quiet | --test-args=-q) shift ;;
        *) arguments+=("$1") ;;
        esac
        shift
    done
    start_target rustdoc
    rustdoc "${arguments[@]}" >"$run/output"
    status=$?
    cat "$run/output"
    end_run "$status"
    exit "$status"
}

case $program in
test-binary) test_binary "$@" ;;
rustdoc) contains --test "$@" && doctests "$@" ;;
cargo)
    before=()
    while [[ $1 == [+-]* ]]; do
        case $1 in
        --color | --config | -C | -Z) before+=("$1") && shift ;;
        esac
        before+=("$1")
        shift
    done
    if [[ -n $CONSORT_TEST_RECORD && ($1 == test || $1 == t) ]]; then
        hide_hooks
        has_own_tools "${before[@]}" "$@" || cargo_test "${@:2}"
    elif [[ -n $CONSORT_TEST_RECORD && $1 == nextest && ($2 == run || $2 == r) ]]; then
        hide_hooks
        cargo_nextest "${@:3}"
    fi
    set -- "${before[@]}" "$@"
    ;;
esac
