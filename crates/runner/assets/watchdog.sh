# shellcheck shell=bash
# A pod's first process. It ends, and the pod with it, when the lead's link has come and gone, or never comes.
trap 'exit 0' TERM
folder=$CONSORT_RUNNER_FOLDER
mkdir -p "$folder/home"
pause() {
    sleep 1 &
    wait $!
}

until [[ -s $folder/link ]]; do
    ((SECONDS < 60)) || exit 0
    pause
done
read -r link <"$folder/link"
while kill -0 "$link" 2>/dev/null; do
    # A server notices a silent link by itself. Until there is one, the link may be bringing its program.
    compgen -G "$folder/work-*" >/dev/null || ((SECONDS < 660)) || exit 0
    pause
done
