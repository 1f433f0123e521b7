"""The functions behind `raygan.train` and its like, which the commands and the jobs call too.

Each imports its work when it runs, so that `import raygan` waits for neither torch nor Ray.
"""
