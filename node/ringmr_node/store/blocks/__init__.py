"""Blocks never change, so they need copies and repair, but no agreement."""
