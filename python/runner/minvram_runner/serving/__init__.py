"""Runs a model on the user's own vLLM. It uses only what vLLM 0.26 and 0.36 both offer."""
