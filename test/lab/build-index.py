"""build-index.py FOLDER PACKAGE...: makes the lab's package index, a folder for each project with its wheels.

PyPI's torch brings gigabytes of CUDA. So the index has a small wheel that leads to this Python's own PyTorch.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

index = Path(sys.argv[1])
torch = metadata.distribution("torch")
version = torch.version.split("+")[0] + "+lab"
finder = f"""import sys
from importlib.machinery import PathFinder

class Finder:
    def find_spec(name, path=None, target=None):
        if name in ("torch", "torchgen", "functorch"):
            return PathFinder.find_spec(name, [{str(torch.locate_file(""))!r}])

sys.meta_path.append(Finder)
"""

with tempfile.TemporaryDirectory(dir=index.parent) as wheels:
    with zipfile.ZipFile(f"{wheels}/torch-{version}-py3-none-any.whl", "w") as wheel:
        needs = "".join(f"Requires-Dist: {each}\n" for each in torch.requires if ";" not in each)
        records = {
            "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n{needs}",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\ntorchrun = torch.distributed.run:main\n",
            "RECORD": "",
        }
        wheel.writestr("_lab_torch.py", finder)
        wheel.writestr("torch.pth", "import _lab_torch\n")
        for name, text in records.items():
            wheel.writestr(f"torch-{version}.dist-info/{name}", text)
    download = ["pip", "download", "--quiet", "--only-binary=:all:", "--find-links", wheels, "--dest", wheels]
    subprocess.run([sys.executable, "-m", *download, f"torch=={version}", *sys.argv[2:]], check=True)
    for file in Path(wheels).iterdir():
        project = index / re.sub(r"[_.]+", "-", file.name.split("-")[0]).lower()
        project.mkdir(parents=True, exist_ok=True)
        file.replace(project / file.name)
