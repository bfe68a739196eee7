"""What the tests need to know when `scripts/test asan` runs them."""

import os

SANITIZER_OPTIONS = {
    name: os.environ[name] for name in ("ASAN_OPTIONS", "LSAN_OPTIONS") if name in os.environ
}
"""Where reports go. A program that is given an environment of its own has to get these too."""
SANITIZED = "TIDEGATE_SANITIZED" in os.environ
DISTORTS_MEMORY = "all ran but the measure of memory, since AddressSanitizer holds on to what is freed"
