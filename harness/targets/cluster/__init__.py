"""The cluster target, on Dask distributed. Only `endpoint` can be imported without it."""
