show() {
    printf '%s %8s  %s\n' "$date" "$(format_amount "$cents")" "$category${note:+: $note}"
}
each_expense show
