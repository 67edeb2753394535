import unittest

from shop.prices import format_price


class PricesTest(unittest.TestCase):
    def test_dollars_and_cents(self) -> None:
        self.assertEqual(format_price(1250), "$12.50")
