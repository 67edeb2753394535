import unittest

from shop.coupons import discount


class CouponsTest(unittest.TestCase):
    def test_welcome(self) -> None:
        self.assertEqual(discount("WELCOME", 2000), 200)

    def test_unknown_code(self) -> None:
        with self.assertRaises(KeyError):
            discount("NOPE", 2000)
