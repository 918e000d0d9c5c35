"""A spack recipe for a Key4hep stack. docs/key4hep.md says how to use it."""

from spack.package import conflicts, default_args, depends_on, license, variant, version, when
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Calograin(CMakePackage):
    """Finds how finely a calorimeter must be read out, and runs the trained energy estimator in Key4hep."""

    # There is no release archive: build a clone, with "spack develop" or "spack dev-build".
    has_code = False
    license("Apache-2.0")
    version("0.1.0")

    variant("studies", default=True, description="The calograin command, as well as ddsim's and Gaudi's plugins")
    variant("train", default=False, when="+studies", description="Training, which needs TensorFlow")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.24:", type="build")

    # No loops here: a variable in the class body becomes an attribute, and can hide one of Spack's.
    depends_on("dd4hep@1.34: +ddg4")
    depends_on("geant4@11.1:")
    depends_on("root")
    depends_on("boost")
    depends_on("nlohmann-json@3.10:")
    depends_on("podio@1.7:")
    depends_on("edm4hep@1:")
    depends_on("gaudi")
    depends_on("k4fwcore@1.5:")
    depends_on("py-onnxruntime@1.21:")
    depends_on("python@3.11:", type=("build", "run"))
    conflicts("^root cxxstd=17", msg="calograin is written in C++20, and takes its standard from ROOT")

    # The stack itself lacks at least numba, pydantic, Snakemake and TensorFlow.
    with when("+studies"), default_args(type="run"):
        depends_on("py-awkward@2.8:")
        depends_on("py-filelock@3:")
        depends_on("py-hepunits@2.3:")
        depends_on("py-iminuit@2.30:")
        depends_on("py-jinja2@3.1:")
        depends_on("py-lightgbm@4.3:")
        depends_on("py-matplotlib@3.9:")
        depends_on("py-numba@0.61:")
        depends_on("py-numpy@2:")
        depends_on("py-pandas@2.2:")
        depends_on("py-particle@0.25:")
        depends_on("py-pydantic@2.10:")
        depends_on("py-rich@13:")
        depends_on("py-scipy@1.14:")
        depends_on("py-typer@0.16:")
        depends_on("py-uproot@5.7:")
        depends_on("snakemake@9:")

    with when("+train"), default_args(type="run"):
        depends_on("py-keras@3.10:")
        depends_on("py-onnx@1.17:")
        depends_on("py-tensorflow@2.19:")
        depends_on("py-tf2onnx@1.17:")

    def setup_run_environment(self, env):
        env.set("CALOGRAIN", self.prefix)
        env.prepend_path("PYTHONPATH", self.prefix.python)
        env.prepend_path("LD_LIBRARY_PATH", self.prefix.lib)
        env.prepend_path("GAUDI_PLUGIN_PATH", self.prefix.lib)
