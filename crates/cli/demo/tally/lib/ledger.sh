# Calls a function for each expense in $ledger, with $date, $cents, $category and $note set.
each_expense() {
    while read -r date amount category note; do
        case $date in '' | '#'*) continue ;; esac
        parse_amount "$amount"
        "$1"
    done <"$ledger"
}
