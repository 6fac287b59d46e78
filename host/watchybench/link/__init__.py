"""Frames, and the conversation with a harness over any byte stream. docs/frames.md gives the bytes."""
