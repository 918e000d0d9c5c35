"""A spack recipe for a Key4hep stack. docs/key4hep.md says how to use it."""

from spack.package import depends_on, license, variant, version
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
    for name in ("dd4hep@1.34: +ddg4", "root", "boost", "nlohmann-json", "edm4hep@1:", "gaudi", "k4fwcore@1.5:"):
        depends_on(name)
    depends_on("py-onnxruntime@1.21:")

    for name in ("numpy@2:", "scipy", "uproot@5.7:", "awkward", "matplotlib", "jinja2", "iminuit", "particle"):
        depends_on(f"py-{name}", type="run", when="+studies")
    # The stack itself lacks at least numba, pydantic, Snakemake and TensorFlow.
    for name in ("numba", "pydantic@2.10:", "typer", "rich", "filelock", "hepunits"):
        depends_on(f"py-{name}", type="run", when="+studies")
    depends_on("snakemake@9:", type="run", when="+studies")
    for name in ("tensorflow", "keras@3:", "onnx", "tf2onnx"):
        depends_on(f"py-{name}", type="run", when="+train")

    def setup_run_environment(self, env):
        env.set("CALOGRAIN", self.prefix)
        env.prepend_path("PYTHONPATH", self.prefix.python)
        env.prepend_path("LD_LIBRARY_PATH", self.prefix.lib)
        env.prepend_path("GAUDI_PLUGIN_PATH", self.prefix.lib)
