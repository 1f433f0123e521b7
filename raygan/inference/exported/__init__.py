"""`raygan export`: a model as ONNX graphs, with the code that runs them without torch."""
