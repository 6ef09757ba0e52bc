import unittest

import app


class PageTest(unittest.TestCase):
    def test_the_greeting_is_a_title(self) -> None:
        assert app.page() == "<h1>Hello From A Sandbox</h1>"
