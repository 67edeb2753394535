import unittest

from shop import cart


class CartTest(unittest.TestCase):
    def test_total(self) -> None:
        self.assertEqual(cart.total([(250, 2), (100, 1)]), 600)
