# As a plugin, the fixtures also reach the docstring examples under invreg/.
pytest_plugins = ["tests.fixtures"]
