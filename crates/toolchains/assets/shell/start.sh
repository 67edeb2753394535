# shellcheck shell=bash
# Runs the user's command with the hooks in its environment. Arguments: the recorder's folder, the option that makes
# Node.js load its hook, and the command.
folder=$1
export CONSORT_TEST_RECORD=$folder
export CONSORT_NODE_OPTION=$2
export NODE_OPTIONS=$CONSORT_NODE_OPTION${NODE_OPTIONS:+ $NODE_OPTIONS}
export PYTHONPATH=$folder/python${PYTHONPATH:+:$PYTHONPATH}
# tox drops the variables that it is not told to pass on.
export TOX_OVERRIDE=${TOX_OVERRIDE:+$TOX_OVERRIDE;}testenv.pass_env+=PYTHONPATH,CONSORT_TEST_RECORD,CONSORT_NODE_OPTION

# A file that a threaded program has just written may still be open in one of its forks, and then cannot be run.
cp "$folder/shell/shim.sh" "$folder/shim"
shims=
for shim in "$folder"/bin/*; do
    # A script that asks whether a program is installed must get the true answer.
    if command -v "${shim##*/}" >/dev/null; then
        shims+=$shim:
    fi
done

PATH=$shims$PATH "$BASH" -c "$3" bash
status=$?
echo "{\"run\":\"\",\"event\":\"exit\",\"status\":$status}" >>"$folder/events.jsonl"
if [[ $status == 0 && -e $folder/masked ]]; then
    exit 1
fi
exit "$status"
