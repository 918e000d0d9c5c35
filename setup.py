"""Builds the C++ plugins with CMake and puts them inside the package. Everything else is in pyproject.toml."""

from setuptools import setup

setup(cmake_source_dir=".", cmake_install_dir="calograin/native")
