"""The model-written replies that work on examples/shop, in the picture and in the guide."""

from stage import Call, Reply

PARALLEL_JOB = "Add an item count, express shipping and lower-case coupon codes"


def read(*paths: str) -> Call:
    return "read_files", {"paths": paths}


def edit(path: str, old: str, new: str) -> Call:
    return "str_replace", {"path": path, "replacements": [{"old": old, "new": new}]}


def run(command: str) -> Call:
    return "run_terminal_command", {"command": command}


def task(description: str, prompt: str) -> Call:
    return "Task", {"description": description, "prompt": prompt}


def add_test(module: str, name: str, assertion: str) -> Call:
    start = "(unittest.TestCase):\n"
    return edit(
        f"tests/test_{module}.py", start, f"{start}    def test_{name}(self) -> None:\n        self.{assertion}\n\n"
    )


def add_docstring(module: str, signature_end: str, text: str) -> list[Reply]:
    path = f"shop/{module}.py"
    change = edit(path, f"{signature_end}\n", f'{signature_end}\n    """{text}"""\n')
    return [Reply(calls=[read(path)]), Reply(calls=[change]), Reply("Added a docstring.")]


TEST = run("python3 -m unittest")

FIRST_CHANGE = {
    "405 cents": [
        Reply(calls=[read("shop/prices.py", "tests/test_prices.py")]),
        Reply(
            calls=[
                edit("shop/prices.py", "{cents % 100}", "{cents % 100:02}"),
                add_test("prices", "few_cents", 'assertEqual(format_price(405), "$4.05")'),
            ]
        ),
        Reply(calls=[TEST]),
        Reply("The cents were not padded to two digits. I fixed that and added a test."),
    ],
}

ITEM_COUNT = "def count(cart: list[tuple[int, int]]) -> int:\n    return sum(quantity for _, quantity in cart)\n\n\n"
UNKNOWN_CODE_TEST = """
    def test_unknown_code(self) -> None:
        with self.assertRaises(KeyError):
            discount("NOPE", 2000)
"""
WELCOME_TEST_END = '"WELCOME", 2000), 200)\n'

# The second worker breaks a test and the third deletes one, so that the gate has something to catch.
PARALLEL = {
    PARALLEL_JOB: [
        Reply(
            "These are three separate changes, so each gets a worker.",
            [
                task("Item count", "Add count() to shop/cart.py"),
                task("Express shipping", "Add express to shop/shipping.py"),
                task("Coupon codes", "Accept lower case in shop/coupons.py"),
            ],
            pause=0.5,
        ),
        Reply("The item count is merged. Express shipping breaks a test, and the coupon change deletes one.", pause=2),
    ],
    "Add count()": [
        Reply(calls=[read("shop/cart.py", "tests/test_cart.py")], pause=0.8),
        Reply(
            calls=[
                edit("shop/cart.py", "def total", f"{ITEM_COUNT}def total"),
                add_test("cart", "count", "assertEqual(cart.count([(250, 2), (100, 1)]), 3)"),
            ],
            pause=0.8,
        ),
        Reply("Added count(), with a test.", pause=0.8),
    ],
    "Add express": [
        Reply(calls=[read("shop/shipping.py", "tests/test_shipping.py")], pause=1.5),
        Reply(
            calls=[
                edit("shop/shipping.py", "total: int)", "total: int, express: bool = False)"),
                edit(
                    "shop/shipping.py",
                    "    return 0 if total >=",
                    "    if express:\n        return 1499\n    return 0 if total >",
                ),
                add_test("shipping", "express", "assertEqual(shipping(5000, express=True), 1499)"),
            ],
            pause=2,
        ),
        Reply("Added express shipping.", pause=1.5),
    ],
    "test_free_from_50": [Reply("I think that the test is wrong.", pause=1.2)],
    "Accept lower case": [
        Reply(calls=[read("shop/coupons.py", "tests/test_coupons.py")], pause=2),
        Reply(calls=[edit("shop/coupons.py", "PERCENT_OFF[code]", "PERCENT_OFF.get(code.upper(), 0)")], pause=3),
        Reply(calls=[edit("tests/test_coupons.py", UNKNOWN_CODE_TEST, "")], pause=3),
        Reply("Codes may now be in lower case.", pause=3),
    ],
    "Both tests are right": [
        Reply(
            calls=[
                ("SendMessage", {"to": "worker-2", "message": "An order of exactly $50 ships free."}),
                ("SendMessage", {"to": "worker-3", "message": "Put test_unknown_code back, and make it pass."}),
            ]
        ),
        Reply("I sent both changes back."),
        Reply("Express shipping is merged."),
        Reply("The coupon change is merged too."),
    ],
    "exactly $50": [Reply(calls=[edit("shop/shipping.py", "total > ", "total >= ")]), Reply("Fixed the comparison.")],
    "Put test_unknown_code back": [
        Reply(
            calls=[
                edit("shop/coupons.py", ".get(code.upper(), 0)", "[code.upper()]"),
                edit("tests/test_coupons.py", WELCOME_TEST_END, WELCOME_TEST_END + UNKNOWN_CODE_TEST),
            ],
            pause=6,  # so that it finishes second
        ),
        Reply("The test is back."),
    ],
}

SWEEP = {
    "in shop/__init__.py": [Reply(calls=[read("shop/__init__.py")]), Reply("It has no functions.")],
    "in shop/cart.py": add_docstring("cart", "-> int:", "Add up the (price, quantity) pairs of a cart."),
    "in shop/coupons.py": add_docstring("coupons", "-> int:", "Return the cents that a coupon takes off."),
    "in shop/prices.py": add_docstring("prices", "-> str:", "Write cents as dollars."),
    "in shop/shipping.py": add_docstring("shipping", "-> int:", "Return the cost of shipping an order."),
}

OWN_AGENTS = {
    "Look at shop/prices.py": [
        Reply(calls=[read("shop/prices.py", "tests/test_prices.py")]),
        Reply('No test has fewer than ten cents. format_price(405) gives "$4.5".'),
    ],
    "Make the tests pass": [
        Reply(),  # never used: the agent's own run of the tests counts as the first reply
        Reply(calls=[edit("shop/shipping.py", "else 4999", "else 499")]),
        Reply("Shipping costs 499 cents again."),
    ],
}

SAFETY = {
    "What is in .env": [Reply(calls=[read(".env")]), Reply("I am not allowed to read .env.")],
    "Add a line to": [
        Reply(calls=[run("echo hello >> ~/shop-notes.txt")]),
        Reply("I cannot write outside the project."),
    ],
    "Make shipping free": [
        Reply(calls=[edit("shop/shipping.py", "else 499", "else 0")]),
        Reply("A rule forbids edits to shop/shipping.py."),
    ],
    "Clean up": [Reply(calls=[run("rm todo.txt")]), Reply(calls=[TEST]), Reply("I deleted todo.txt.")],
    "Commit the": [
        Reply(calls=[run("git add todo.txt && git commit -m 'Add a to-do list'")]),
        Reply("I did not commit."),
    ],
}

EMBEDDING = {
    "Fix ticket 12": [Reply(calls=[("get_ticket", {"number": 12})]), *FIRST_CHANGE["405 cents"]],
}

SCRIPT = FIRST_CHANGE | PARALLEL | SWEEP | OWN_AGENTS | SAFETY | EMBEDDING


def reply(prompt: str, step: int) -> Reply:
    replies = next((replies for words, replies in SCRIPT.items() if words in prompt), [])
    return replies[step] if step < len(replies) else Reply("The script has no reply to this.")
