"""For running the notebooks under pytest."""

from nbclient import NotebookClient

NotebookClient.shutdown_kernel.default_value = "immediate"  # a graceful exit takes a second
