"""Chromium for the browser tests. `python -m tests.support.browser` installs one if need be."""

import contextlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

SETTING = "ROADSTEAD_TEST_CHROMIUM"
_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_OFF_THE_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def installed():
    return os.environ.get(SETTING) or next(filter(None, map(shutil.which, _NAMES)), None)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        path = installed() or playwright.chromium.executable_path
        browser = playwright.chromium.launch(executable_path=path, args=_OFF_THE_NETWORK)
        with contextlib.closing(browser):
            yield browser


def _downloaded():
    with sync_playwright() as playwright:
        return Path(playwright.chromium.executable_path).exists()


def _install_with_apt():
    """Ubuntu's package is only a pointer to a snap, which a container cannot run."""
    sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    if not (all(map(shutil.which, ["apt-get", *sudo[:1]])) and _is_debian()):
        return False
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    steps = (["update"], ["install", "--yes", "--no-install-recommends", "chromium"])
    return all(
        subprocess.run([*apt, *step], stdout=subprocess.DEVNULL).returncode == 0 for step in steps
    )


def _is_debian():
    return platform.freedesktop_os_release().get("ID") == "debian"


def _download():
    libraries = ["--with-deps"] if os.geteuid() == 0 else []
    command = [sys.executable, "-m", "playwright", "install", "--no-shell", *libraries, "chromium"]
    return subprocess.run(command).returncode == 0


if __name__ == "__main__" and not (installed() or _downloaded()):
    print("Installing Chromium for the browser tests", flush=True)
    if not (_install_with_apt() or _download()):
        sys.exit(f"Cannot install Chromium. Put one on PATH, or name it in {SETTING}.")
