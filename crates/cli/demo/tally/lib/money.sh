# Sets $cents from an amount such as 12.50 or 7.
parse_amount() {
    case $1 in
        *.*) cents=$((${1%.*} * 100 + ${1#*.})) ;;
        *) cents=$(($1 * 100)) ;;
    esac
}

# Prints cents as an amount.
format_amount() {
    printf '%d.%02d' $(($1 / 100)) $(($1 % 100))
}
