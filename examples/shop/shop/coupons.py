PERCENT_OFF = {"WELCOME": 10}


def discount(code: str, total: int) -> int:
    return total * PERCENT_OFF[code] // 100
