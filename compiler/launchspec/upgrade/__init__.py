"""Review a project against another vLLM release, and make the edits that are safe."""
