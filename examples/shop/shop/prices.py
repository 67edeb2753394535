def format_price(cents: int) -> str:
    return f"${cents // 100}.{cents % 100}"
