"""bundle.py OUTPUT VERSION MODULE...: packs tern-stat into one executable file."""
import os
import sys
import zipfile

output, version, *modules = sys.argv[1:]
with open(output, "wb") as file:
    file.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(file, "w") as archive:
        # Entries have no dates, so the same source gives the same bytes.
        archive.writestr(zipfile.ZipInfo("__main__.py"),
                         f"from tern_stat.main import main\nmain({version!r})\n")
        for path in modules:
            with open(path, "rb") as module:
                name = "tern_stat/" + os.path.basename(path)
                archive.writestr(zipfile.ZipInfo(name), module.read())
os.chmod(output, 0o755)
