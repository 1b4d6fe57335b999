"""NumKong, with only the kernel families whose products have been held against NumPy's.

Others can be wrong: those of 7.8.7 for ARM's SME corrupt memory. To add a family, run
`tests/linalg/test_integers.py` on a processor that has it, or under QEMU.
"""

import numkong

__all__ = ["numkong"]

TESTED_FAMILIES = {
    *("serial", "haswell", "alder", "skylake", "icelake", "genoa", "turin"),
    *("neon", "neonsdot"),
}

for _family, _is_usable in numkong.get_capabilities().items():
    if _is_usable and _family not in TESTED_FAMILIES:
        numkong.disable_capability(_family)
