"""Installs conda-forge's R 4.6 in the directory `sys.argv[1]`, for `tox -e r46`.

`r-parity install-r` cannot, as conda-forge has neither rpy2 nor R packages for that version.
"""

import asyncio
import sys
from pathlib import Path

import rattler


async def install_r_base(prefix):
    records = await rattler.solve(
        ["conda-forge"], ["r-base 4.6.*"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, execute_link_scripts=False, show_progress=False)


if __name__ == "__main__":
    marker = Path(sys.argv[1], "finished")
    if not marker.exists():
        asyncio.run(install_r_base(marker.parent))
        marker.touch()
