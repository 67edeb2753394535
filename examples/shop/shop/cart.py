def total(cart: list[tuple[int, int]]) -> int:
    return sum(price * quantity for price, quantity in cart)
