"""Take a picture of an HTML report: python scripts/screenshot.py DIR/report.html picture.png"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument("--height", type=int, default=900)
    parser.add_argument("--whole", action="store_true", help="the whole page, not only its first screen")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--at", default="", help="what follows # in the address, such as case=0 or charts")
    options = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            viewport={"width": options.width, "height": options.height},
            color_scheme="dark" if options.dark else "light",
        )
        page.on("pageerror", lambda error: print(f"error in the page: {error}"))
        page.goto(f"{options.page.resolve().as_uri()}#{options.at}")
        page.screenshot(path=options.picture, full_page=options.whole)


if __name__ == "__main__":
    main()
