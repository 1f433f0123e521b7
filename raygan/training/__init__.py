"""The one step loop, and the run folder that it fills. Nothing here needs Ray."""
