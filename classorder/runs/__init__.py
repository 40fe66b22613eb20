"""The queue of runs and its journal: this process, local workers or Dask."""
