"""Jobs on Ray Data. Ray is an extra, and only this package imports it."""
