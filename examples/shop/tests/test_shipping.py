import unittest

from shop.shipping import shipping


class ShippingTest(unittest.TestCase):
    def test_small_order(self) -> None:
        self.assertEqual(shipping(1000), 499)

    def test_free_from_50(self) -> None:
        self.assertEqual(shipping(5000), 0)
