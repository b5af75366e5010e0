"""The console in Firefox. Playwright drives only its own build, so this is Selenium with geckodriver."""

import shutil
from collections.abc import Callable
from typing import Any

from selenium import webdriver
from selenium.common.exceptions import ElementClickInterceptedException, StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

from tests.harness.api import PATIENCE_SECONDS
from tests.harness.processes import missing

# The console redraws a part when its data changes, so any step may have to find its element again.
REDRAWN = (StaleElementReferenceException, ElementClickInterceptedException)


class Firefox:
    def __init__(self) -> None:
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox") or missing("Firefox")
        options.enable_bidi = True  # which reports the page's errors
        for argument in ("-headless", "--width=1280", "--height=900"):
            options.add_argument(argument)
        # With a path, Selenium downloads nothing.
        service = webdriver.FirefoxService(shutil.which("geckodriver") or missing("geckodriver"))
        self.driver = webdriver.Firefox(options, service)
        self.faults: list[str] = []
        self.driver.script.add_javascript_error_handler(lambda entry: self.faults.append(str(entry)))

    def until(self, condition: Callable[[], Any], what: str) -> Any:
        wait = WebDriverWait(self.driver, PATIENCE_SECONDS, 0.1, REDRAWN)
        return wait.until(lambda _: condition(), f"Gave up waiting for {what}")

    def _shown(self, selector: str, text: str) -> list[WebElement]:
        script = """const [selector, text] = arguments;
            return [...(document.querySelector("dialog") ?? document).querySelectorAll(selector)].filter(
                (each) => each.checkVisibility() && each.textContent.includes(text));"""
        return self.driver.execute_script(script, selector, text)

    def find(self, selector: str, text: str = "") -> WebElement:
        """The first that shows with this text in it; in the dialog, if one is open."""
        return self.until(lambda: self._shown(selector, text), f"{selector} with {text!r}")[0]

    def count(self, selector: str, expected: int) -> None:
        self.until(lambda: len(self._shown(selector, "")) == expected, f"{expected} of {selector}")

    def click(self, text: str, selector: str = "a, button") -> None:
        self.until(lambda: self.find(selector, text).click() or True, f"a click on {text!r}")

    def enter(self, text: str) -> None:
        """Types into the box that has the focus."""
        self.find("input:focus, textarea:focus").send_keys(text, Keys.ENTER)

    def choose_file(self, path: object) -> None:
        self.find(".drop").find_element(By.CSS_SELECTOR, "[type=file]").send_keys(str(path))
