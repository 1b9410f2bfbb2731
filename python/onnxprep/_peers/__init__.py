"""The two calls that export scripts make to onnxsim and onnxslim."""
