"""Maps the three top-level folders into the `subflock` package."""

from setuptools import find_packages, setup

FOLDERS = ("models", "transforms", "pipelines")

setup(
    packages=[
        *find_packages(include=["subflock", "subflock.cli*", "subflock.io*", "subflock.local"]),
        *(
            f"subflock.{name}"
            for name in find_packages(include=[f"{folder}*" for folder in FOLDERS])
        ),
    ],
    package_dir={f"subflock.{folder}": folder for folder in FOLDERS},
    package_data={"subflock": ["py.typed"], "subflock.cli.report": ["*.html", "*.css"]},
)
