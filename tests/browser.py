"""A page in a real browser."""

import json
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver

FLAGS = ("headless=new", "no-sandbox", "disable-dev-shm-usage", "disable-background-networking")


@contextmanager
def opened(page):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in FLAGS:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.set_window_size(1200, 1600)
        browser.get(page.as_uri())
        yield browser


def requested(browser):
    """The addresses that the page has asked for, apart from the data within it."""
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    addresses = {
        event["params"]["request"]["url"]
        for event in events
        if event["method"] == "Network.requestWillBeSent"
        and event["params"]["documentURL"] == browser.current_url
    }
    return {address for address in addresses if not address.startswith("data:")}
