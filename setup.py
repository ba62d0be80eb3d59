"""Builds the compiled kernel. Everything else is declared in setup.cfg."""

import os
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNEL = "sklearn_ordinal/_kernel"
# These undo the user's CFLAGS, which at linking could also change how the whole process rounds.
EXACT = ["-fno-fast-math", "-fno-unsafe-math-optimizations"]


class BuildVectorised(build_ext):
    def build_extension(self, extension):
        if self.compiler.compiler_type != "msvc":
            # None of these reorders arithmetic, or ties the build to one processor.
            vectorised = ["-O3", "-g0", "-fopenmp-simd", "-fno-trapping-math"]
            extension.extra_compile_args = EXACT + vectorised
            extension.extra_link_args = [*EXACT, "-O3"]
        super().build_extension(extension)


source = Extension(
    "sklearn_ordinal._kernel.passes",
    [f"{KERNEL}/passes.pyx"],
    include_dirs=[KERNEL],
    depends=sorted(glob(f"{KERNEL}/*.h")),
)
(kernel,) = cythonize([source], build_dir="build")
# Without a compiler the installation goes on, and the package runs on numpy.
kernel.optional = os.environ.get("SKLEARN_ORDINAL_KERNEL") != "compiled"

setup(ext_modules=[kernel], cmdclass={"build_ext": BuildVectorised})
