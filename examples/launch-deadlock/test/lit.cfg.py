import os

import lit.formats

build: str = os.path.join(os.path.dirname(os.path.dirname(__file__)), "build")

config.name = "Launch"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(build, "test")
config.substitutions.append(("%launch", os.path.join(build, "launch")))
if "EXAMPLE_SEQUENCE" in os.environ:
    config.environment["EXAMPLE_SEQUENCE"] = os.environ["EXAMPLE_SEQUENCE"]
